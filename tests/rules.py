"""Each rewrite rule by itself, run to its fixed point by the driver."""

from functools import partial
from pathlib import Path

from fuseir.rewrite.driver import rewrite

GOLDEN = Path(__file__).parent / "rewrite/golden"

fix_rfactor = partial(rewrite, names=["fix-rfactor"])
hoist_pads = partial(rewrite, names=["pad-hoist"])
insert_sets = partial(rewrite, names=["insert-sets"])
remove_sets = partial(rewrite, names=["remove-sets"])
