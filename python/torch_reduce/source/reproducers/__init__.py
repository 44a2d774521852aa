"""The ways to make a program check itself."""
