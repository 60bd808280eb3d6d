"""The reference: what a fusion computes, worked out with torch on the CPU."""
