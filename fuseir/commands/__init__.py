"""One module per command: arguments in, a library call, a report out."""
