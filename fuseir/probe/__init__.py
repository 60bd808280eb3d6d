"""Running a fusion: on torch, on real nvFuser with no GPU, or on a GPU."""
