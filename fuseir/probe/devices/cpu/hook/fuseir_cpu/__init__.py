"""The part of the CPU device that runs inside a release's Python, with any torch from 2.1. It needs no fuseir."""
