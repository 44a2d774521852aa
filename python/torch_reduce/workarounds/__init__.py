"""Lists what might avoid a fault, and writes each as an edit of a program's text."""
