"""The rules on slices, cats, views and casts. Each is a few patterns, which a `Draft` applies."""
