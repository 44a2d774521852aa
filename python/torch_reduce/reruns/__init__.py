"""The program check: reruns of a whole program, with and without compilation."""
