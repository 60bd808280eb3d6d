"""Searches over an oracle: bisection and reduction."""
