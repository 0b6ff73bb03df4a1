"""What operators do, for the command line, the console and Python."""
