"""What `rewrite --tune` gains on real fusions, beside a blind search and torch.compile. See docs/tuning-results.md."""
