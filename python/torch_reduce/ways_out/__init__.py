"""Lists what might cure a fault, and writes each as an edit of a program's text."""
