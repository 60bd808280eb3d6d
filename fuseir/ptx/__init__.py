"""Translates a kernel's PTX into a program for the CPU device. docs/cpu-internals.md has the design."""
