"""Searches for a faster form of a fusion that is still right. docs/tune.md has the method."""
