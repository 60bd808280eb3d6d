"""Shrinks a failing fusion: a pure search, the moves that feed it, and the probes that judge them."""
