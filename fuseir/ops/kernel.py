"""Statements that appear only once a kernel is scheduled or lowered. They are read and shown, and never run."""

from fuseir.ops.spec import Form, OpSpec, Unsupported

_INTERNAL = Unsupported("it describes a lowered kernel, not a computation on tensors")
_MERGED_WELFORD = (
    "$0(Avg),\n$1(Var),\n$2(Count)\n = % ( $x(Avg)\n  $var(Var)\n  $count(Count)"
    "<<\n  initial value = $init(Avg)\n  $init_var(Var)\n  $init_count(N)>>\n  allreduce = $allreduce )"
)

SPECS = tuple(
    OpSpec(kind, "kernel", (Form((name,), template),), _INTERNAL, _INTERNAL, results=())
    for kind, name, template in (
        ("metadata", "getMetaData", "$0 = %($x)"),
        ("attribute", ".", "$0 = $x%$field"),
        ("item", "[]", "$0 = $x[$index]"),
        ("array", "{}", "$0 = $items"),
        ("reverse_array", "ReverseArray", "$0 = %($x)"),
        ("tensor_construct", "TensorConstruct", "$0 = %($x)"),
        ("dereference", "*", "$0 = %$x;"),
        ("address", "&", "$0 = %$x;"),
        ("merge_welford", "Welford", _MERGED_WELFORD),
        ("wait_for_grid", "waitForPriorGrid", "$0 = %($*xs)"),
        ("launch_grid", "launchDependentGrid", "$0 = %($*xs)"),
    )
)
