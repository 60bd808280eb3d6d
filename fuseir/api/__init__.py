"""The public functions, one for each command. They never print."""
