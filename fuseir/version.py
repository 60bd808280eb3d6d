"""The versions of fuseir and of its JSON."""

__version__ = "0.1.0"
JSON_VERSION = 1
