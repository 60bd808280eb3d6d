"""Rewrite rules, their driver, and the cutting of a part out of a fusion."""
