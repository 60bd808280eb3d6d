"""Tries many fusions in several releases, and says what differs."""
