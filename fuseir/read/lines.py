"""Gives any range of a long text's lines, without decoding it again or holding it in memory."""

import marshal
import os
from bisect import bisect_right
from collections.abc import Iterator
from itertools import count, islice
from typing import IO

from fuseir.read.source import numbered_lines

Numbered = tuple[int, str]
_BATCH = 4096


class Lines:
    def __init__(self, stream: IO[bytes], spool: IO[bytes]) -> None:
        """`stream` is read from its start, as far as it is needed. `spool` is an empty file for what has been read."""
        self._stream, self._spool = stream, spool
        self._unread = numbered_lines(stream)
        self._firsts: list[int] = []
        self._places: list[tuple[int, int]] = []

    def between(self, start: int = 0, stop: float = float("inf")) -> Iterator[Numbered]:
        for at in count(max(bisect_right(self._firsts, start) - 1, 0)):
            batch = self._batch(at)
            if not batch or batch[0][0] >= stop:
                return
            yield from (pair for pair in batch if start <= pair[0] < stop)

    def _batch(self, at: int) -> list[Numbered]:
        if at < len(self._places):
            offset, size = self._places[at]
            self._spool.seek(offset)
            return list(marshal.loads(self._spool.read(size)))
        if not self._places:
            self._stream.seek(0)
        if batch := list(islice(self._unread, _BATCH)):
            self._firsts.append(batch[0][0])
            self._places.append((self._spool.seek(0, os.SEEK_END), self._spool.write(marshal.dumps(batch))))
        return batch
