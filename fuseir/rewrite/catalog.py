"""Every rule, by name."""

from fuseir.rewrite.insert_sets import insert_sets
from fuseir.rewrite.kernels.existing import move_segment_set, remove_segment_set
from fuseir.rewrite.kernels.inputs import cut_input_views, transpose_input
from fuseir.rewrite.kernels.insert import insert_segment_set
from fuseir.rewrite.kernels.plain_axes import plain_axes
from fuseir.rewrite.kernels.recompute import recompute
from fuseir.rewrite.kernels.split import split_kernel
from fuseir.rewrite.kernels.stages import stage_reductions
from fuseir.rewrite.kernels.upcasts import separate_upcasts
from fuseir.rewrite.pads import hoist_pads
from fuseir.rewrite.pads.hoist_one import hoist_one
from fuseir.rewrite.pads.sink import sink_pads
from fuseir.rewrite.recipes import recipe_maker
from fuseir.rewrite.remove_sets import remove_sets
from fuseir.rewrite.rfactor import fix_rfactor
from fuseir.rewrite.rule import Rule
from fuseir.rewrite.shapes.cancel_views import cancel_views
from fuseir.rewrite.shapes.cat_to_where import cat_to_where, stack_to_where
from fuseir.rewrite.shapes.move_casts import move_casts
from fuseir.rewrite.shapes.move_reshapes import move_reshapes
from fuseir.rewrite.shapes.own_broadcasts import own_broadcasts
from fuseir.rewrite.shapes.pads_to_cat import pads_to_cat
from fuseir.rewrite.shapes.push_slice import push_slices
from fuseir.rewrite.shapes.share_ops import share_ops
from fuseir.rewrite.shapes.split_reduction import split_reductions
from fuseir.rewrite.shapes.widen_cat import widen_cats
from fuseir.rewrite.share_reads import share_reads
from fuseir.rewrite.slice_product import slice_product
from fuseir.rewrite.store_permuted import store_permuted

RULES = {
    "fix-rfactor": Rule(fix_rfactor, takes_broken_ir=True, promise=0),
    "remove-sets": Rule(remove_sets, promise=0.1),
    "pad-hoist": Rule(hoist_pads, promise=0.6),
    "hoist-one": Rule(hoist_one, repeats=False, promise=0.25),
    "sink-pad": Rule(sink_pads, promise=0.15),
    "cut-input-views": Rule(cut_input_views, promise=0.95),
    "plain-axes": Rule(plain_axes, repeats=False, promise=0.8),
    "stage-reductions": Rule(stage_reductions, repeats=False, reorders_sums=True, promise=0.8),
    "transpose-input": Rule(transpose_input, promise=0.6),
    "split-kernel": Rule(split_kernel, repeats=False, promise=0.9),
    "insert-segment-set": Rule(insert_segment_set, repeats=False, promise=0.45),
    "move-segment-set": Rule(move_segment_set, repeats=False, promise=0.2),
    "remove-segment-set": Rule(remove_segment_set, repeats=False, promise=0.3),
    "recompute": Rule(recompute, repeats=False, promise=0.5),
    "slice-product": Rule(slice_product, reorders_sums=True),
    "share-reads": Rule(share_reads, promise=0.6),
    "store-permuted": Rule(store_permuted),
    "cancel-views": Rule(cancel_views, promise=0.12),
    "push-slice": Rule(push_slices, promise=0.35),
    "pads-to-cat": Rule(pads_to_cat, promise=0.4),
    "split-reduction": Rule(split_reductions, reorders_sums=True, promise=0.5),
    "stack-to-where": Rule(stack_to_where, promise=0.4),
    "cat-to-where": Rule(cat_to_where, promise=0.3),
    "widen-cat": Rule(widen_cats, promise=0.3),
    "move-casts": Rule(move_casts, promise=0.2),
    "move-reshapes": Rule(move_reshapes, promise=0.25),
    "own-broadcasts": Rule(own_broadcasts, promise=0.12),
    "share-ops": Rule(share_ops, promise=0.3),
    "separate-upcasts": Rule(separate_upcasts, promise=0),
    "insert-sets": Rule(insert_sets, promise=0),
}
"""By the name that `--rule` takes. Those with flags take turns in this order, so that sets go in last."""

_recipe = recipe_maker(RULES)
RULES |= {
    "tidy-cats": _recipe(
        "pads-to-cat push-slice share-ops move-casts stack-to-where widen-cat own-broadcasts",
        "pads-to-cat push-slice stack-to-where widen-cat",
    ),
    "split-cats": _recipe(
        "pads-to-cat split-reduction push-slice share-ops move-casts stack-to-where widen-cat cut-input-views "
        "own-broadcasts",
        "split-reduction",
    ),
    "remove-cats": _recipe(
        "pads-to-cat push-slice move-casts stack-to-where cat-to-where move-reshapes widen-cat share-ops "
        "cut-input-views own-broadcasts",
        "cat-to-where",
    ),
}
