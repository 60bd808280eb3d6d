"""Programs that run inside a release's Python. They import nothing of fuseir."""
