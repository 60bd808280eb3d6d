"""Makes fusions, tries them in a release, and reports each distinct bug."""
