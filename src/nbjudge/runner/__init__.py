"""The student's side: the warm server and the shell."""
