"""Every rule, by name."""

from fuseir.rewrite.insert_sets import insert_sets
from fuseir.rewrite.kernels.existing import move_segment_set, remove_segment_set
from fuseir.rewrite.kernels.inputs import cut_input_views, transpose_input
from fuseir.rewrite.kernels.insert import insert_segment_set
from fuseir.rewrite.kernels.recompute import recompute
from fuseir.rewrite.kernels.split import split_kernel
from fuseir.rewrite.pads import hoist_pads
from fuseir.rewrite.pads.hoist_one import hoist_one
from fuseir.rewrite.pads.sink import sink_pads
from fuseir.rewrite.remove_sets import remove_sets
from fuseir.rewrite.rfactor import fix_rfactor
from fuseir.rewrite.rule import Rule
from fuseir.rewrite.share_reads import share_reads
from fuseir.rewrite.slice_product import slice_product
from fuseir.rewrite.store_permuted import store_permuted

RULES = {
    "fix-rfactor": Rule(fix_rfactor, takes_broken_ir=True, is_for_speed=False),
    "remove-sets": Rule(remove_sets),
    "pad-hoist": Rule(hoist_pads),
    "hoist-one": Rule(hoist_one, repeats=False),
    "sink-pad": Rule(sink_pads),
    "cut-input-views": Rule(cut_input_views),
    "transpose-input": Rule(transpose_input),
    "split-kernel": Rule(split_kernel, repeats=False),
    "insert-segment-set": Rule(insert_segment_set, repeats=False),
    "move-segment-set": Rule(move_segment_set, repeats=False),
    "remove-segment-set": Rule(remove_segment_set, repeats=False),
    "recompute": Rule(recompute, repeats=False),
    "slice-product": Rule(slice_product, reorders_sums=True),
    "share-reads": Rule(share_reads),
    "store-permuted": Rule(store_permuted),
    "insert-sets": Rule(insert_sets, is_for_speed=False),
}
"""By the name that `--rule` takes. Those with flags take turns in this order, so that sets go in last."""
