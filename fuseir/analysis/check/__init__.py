"""Whether a fusion is sound, and whether inputs fit it."""
