"""nvFuser releases: which exist, how they are spelled, and installing them side by side."""
