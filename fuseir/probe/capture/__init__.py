"""Runs the user's program, and captures the fusions that it gives to nvFuser."""
