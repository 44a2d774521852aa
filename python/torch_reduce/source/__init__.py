"""The source form: lists edits of a Python program and runs candidates. The reducer searches."""
