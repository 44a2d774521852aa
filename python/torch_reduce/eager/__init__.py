"""The op check, which compares each op of an uncompiled program with a reference."""
