"""Fusions out: as scripts, as nvFuser's own text, and as JSON."""
