"""Finds the sorts along an expanded axis, of which nvFuser sees only the one element that is stored."""

from collections.abc import Iterator

from fuseir.analysis.check.storage import Storage
from fuseir.ir import Op, Tensor


def _along_expanded(storage: Storage, kind: str) -> Iterator[Op]:
    for op in storage.ops:
        if op.kind == kind and op.tensors[0].rank and op.tensors[0].dims[op.args["dim"]].is_expanded:
            yield op


def expanded_argsorts(storage: Storage) -> Iterator[Tensor]:
    """The result is expanded too, so it holds one index."""
    return (op.out for op in _along_expanded(storage, "argsort"))


def expanded_topks(storage: Storage) -> Iterator[Tensor]:
    """The axis is resized by `k` less its stored extent, which is 1, and not by `k` less its size."""
    return (op.out for op in _along_expanded(storage, "topk"))
