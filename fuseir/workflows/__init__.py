"""Each command's work, as a function that the command line and the Python API both call."""
