"""Computes once what the fusion computes several times."""

from collections.abc import Iterator

from fuseir.analysis.validate import Valid
from fuseir.rewrite.rule import Candidate, Step
from fuseir.rewrite.shapes.offer import offer


def share_ops(fusion: Valid) -> Iterator[Candidate | Step]:
    return offer("share-ops", fusion, lambda draft: draft.run(shares=True))
