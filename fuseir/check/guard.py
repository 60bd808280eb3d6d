"""The released address of `fuseir.guard`."""

from fuseir.api.fusions import guard

__all__ = ["guard"]
