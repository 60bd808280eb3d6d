"""The released address of `fuseir.guard`."""

from fuseir.api import guard

__all__ = ["guard"]
