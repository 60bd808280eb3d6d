"""Makes fusions of a log's blocks, and joins each list of segments to the body that its worker printed before it."""

from collections import OrderedDict
from collections.abc import Callable, Iterator

from fuseir.ir import Fusion
from fuseir.read import pass_domains
from fuseir.read.blocks import Block
from fuseir.read.body import read_body
from fuseir.read.garbled import judged, shows_overlap
from fuseir.read.segments import read_segments

_CACHED_BYTES = 8 << 20
_MOST_THREADS = 64
"""For how many blocks after an overlap the interrupted threads may still print."""
_NOT_READ = {"unread-statement": 2, "unknown-op": 2, "undefined-value": 2, "cut-off": 2, "foreign-line": 1}


def _faults(fusion: Fusion) -> int:
    return sum(_NOT_READ.get(found.code, 0) for found in fusion.diagnostics)


def _best_reading(block: Block, read: Callable[[Block], Fusion]) -> Fusion:
    """Read a block as it stands, or with its wrapped lines joined if that leaves less unread."""
    fusion = read(block)
    if _faults(fusion):
        from fuseir.read.wrapped import unwrapped

        if len((joined := unwrapped(block)).numbers) + len(joined.skipped) < len(block.numbers) + len(block.skipped):
            other = read(joined)
            if _faults(other) < _faults(fusion) and len(other.ops) >= len(fusion.ops):
                return other
    return fusion


class Assembler:
    def __init__(self) -> None:
        self._parsed: OrderedDict[tuple[object, ...], tuple[Fusion, bool]] = OrderedDict()
        self._size = self._unsettled = 0
        self._earlier: dict[str | None, tuple[Block, Fusion]] = {}
        self._domains: dict[str | None, Block] = {}
        self.waiting: dict[str | None, Fusion] = {}
        """For each worker, a fusion whose segments have yet to come."""
        self.saw_overlap = False

    def _read(self, block: Block, context: str, read: Callable[[Block], Fusion]) -> Fusion:
        """Parse a block, unless it was parsed lately after the same `context`."""
        stage = "" if block.has_segments else block.stage
        # Most passes change nothing, and which of them printed a body makes no difference to reading it.
        kind = "pass" if ":" in stage else stage
        key = (block.text, block.closed, block.interrupted, block.overlaps, kind, block.skipped, context)
        if key not in self._parsed:
            self._parsed[key] = _best_reading(block, read), shows_overlap(block)
            self._size += len(block.text)
            while self._size > _CACHED_BYTES and len(self._parsed) > 16:
                self._size -= len(str(self._parsed.popitem(last=False)[0][0]))
        self._parsed.move_to_end(key)
        fusion, overlaps = self._parsed[key]
        fusion = fusion._replace(stage=stage) if kind == "pass" else fusion
        self._unsettled = _MOST_THREADS if overlaps else max(self._unsettled - 1, 0)
        self.saw_overlap = self.saw_overlap or overlaps
        # The stages that have a header are printed before any thread starts.
        is_exposed = overlaps or (self._unsettled and stage == "math")
        return judged(block, fusion) if is_exposed else fusion

    def add(self, block: Block) -> Iterator[Fusion]:
        if block.stage == pass_domains.STAGE:
            self._domains[block.worker] = block
            return
        waiting, domains = self.waiting.pop(block.worker, None), self._domains.pop(block.worker, None)
        before, earlier = self._earlier.get(block.worker, (None, None))
        if block.has_segments:
            context = before.text if waiting and before else ""
            fusion = self._read(block, context, lambda one: read_segments(one, waiting))
            if waiting and any(found.code == "from-segments" for found in fusion.diagnostics):
                yield waiting
                waiting = None
            yield fusion._replace(line=waiting.line if waiting else block.line, worker=block.worker)
            return
        if waiting is not None:
            yield waiting
        context = before.text if before and block.text[0] == "%" else ""
        context += f"{block.stage}{domains.text}" if domains else ""

        def read(one: Block) -> Fusion:
            return read_body(one, earlier, domains and pass_domains.read_pass_domains(domains, block.stage))

        fusion = self._read(block, context, read)
        fusion = fusion._replace(line=block.line, worker=block.worker)
        self._earlier[block.worker] = block, fusion
        if block.stage == "segmented":
            self.waiting[block.worker] = fusion
        else:
            yield fusion
