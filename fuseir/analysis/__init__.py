"""What can be learned about a fusion without nvFuser: its faults, sizes, differences and values."""
