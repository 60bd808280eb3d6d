"""Every rule, by name."""

from fuseir.rewrite.insert_sets import insert_sets
from fuseir.rewrite.pads import hoist_pads
from fuseir.rewrite.pads.hoist_one import hoist_one
from fuseir.rewrite.pads.sink import sink_pads
from fuseir.rewrite.remove_sets import remove_sets
from fuseir.rewrite.rfactor import fix_rfactor
from fuseir.rewrite.rule import Rule

RULES = {
    "fix-rfactor": Rule(fix_rfactor, takes_broken_ir=True, is_for_speed=False),
    "remove-sets": Rule(remove_sets),
    "pad-hoist": Rule(hoist_pads),
    "hoist-one": Rule(hoist_one, repeats=False),
    "sink-pad": Rule(sink_pads),
    "insert-sets": Rule(insert_sets, is_for_speed=False),
}
"""By the name that `--rule` takes. Those with flags take turns in this order, so that sets go in last."""
