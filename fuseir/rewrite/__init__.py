"""Rewrites. Each pass is a function from a fusion to a `Rewritten`."""
