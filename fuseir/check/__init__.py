"""Keeps the released import `from fuseir.check.guard import guard` working. The checks are in `fuseir.analysis`."""
