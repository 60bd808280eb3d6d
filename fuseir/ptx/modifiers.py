"""The modifiers of memory and thread instructions that are modelled, or that change no value here.

Their lowerings look only for the words that matter to them, so any other word must be refused first.
"""

from __future__ import annotations

from collections.abc import Sequence

from fuseir.ptx.operations import BITS
from fuseir.ptx.syntax import Unmodelled

_OWN_SPACES = {"global", "local", "const", "param", "param::entry", "param::func", "shared", "shared::cta"}
_SPACES = {*_OWN_SPACES, "shared::cluster"}
_ORDER = {"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "cta", "cluster", "gpu", "sys"}
_ACCESS = {*_SPACES, *_ORDER, "v2", "v4", "v8", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"}
_UPDATE = {*_SPACES, *_ORDER, "cas", "exch", "inc", "dec", "add", "min", "max", "and", "or", "xor", "noftz"}
_SIGNALS = {"async", "mbarrier::complete_tx::bytes"}
_BARRIER = {*_ORDER, "sync", "aligned", "warp", "arrive", "wait"}
_KNOWN = {
    "ld": _ACCESS,
    "ldu": _ACCESS,
    "st": {*_ACCESS, *_SIGNALS},
    "atom": _UPDATE,
    "red": _UPDATE,
    "cp": {*_SPACES, *_SIGNALS, "ca", "cg", "bulk", "bulk_group", "commit_group", "wait_group", "wait_all", "read"},
    "mbarrier": {*_SPACES, *_ORDER, "init", "inval", "arrive", "expect_tx", "test_wait", "try_wait", "parity"},
    # Another block's shared memory has no generic address here.
    "cvta": {*_OWN_SPACES, "to"},
    "mapa": {"shared::cluster"},
    "bar": _BARRIER,
    "barrier": _BARRIER,
    "shfl": {"sync", "up", "down", "bfly", "idx"},
    "vote": {"sync", "all", "any", "ballot"},
    "elect": {"sync"},
}
_CACHE_HINTS = ("L1::", "L2::")


def require_known(words: Sequence[str]) -> None:
    """Raise Unmodelled for an opcode with a modifier that its lowering would pass over."""
    known = _KNOWN.get(words[0])
    if known and not all(word in known or word in BITS or word.startswith(_CACHE_HINTS) for word in words[1:]):
        raise Unmodelled
