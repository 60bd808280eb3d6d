"""Finds the releases at which a fusion's behaviour changed."""
