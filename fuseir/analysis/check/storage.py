"""Which tensors nvFuser may hand back in the storage of another, with no kernel to copy them."""

from collections.abc import Sequence

from fuseir.ir import Fusion, Op, Output, Tensor, dtypes
from fuseir.ir.graph import live_ops, producers
from fuseir.ops import has_trait
from fuseir.ops.traits import Trait


def is_plain_set(op: Op) -> bool:
    """Whether an op only copies a tensor. A set with a stride order also asks for a layout."""
    return has_trait(op, Trait.COPIES) and isinstance(op.out, Tensor) and "stride_order" not in op.args


class Storage:
    """The views, copies and updates of a valid fusion. `ops` are its live ones, producers first."""

    def __init__(self, fusion: Fusion, ops: Sequence[Op] | None = None) -> None:
        ops = live_ops(fusion) if ops is None else ops
        self.fusion, self.ops = fusion, ops
        self.made_by = producers(ops)
        self.inputs = {value.name: value for value in fusion.input_tensors}
        self.outputs = {output.value.name for output in fusion.outputs}
        self.viewed: dict[str, str] = {}
        """For each view, the tensor that it is a view of."""
        self._bases: dict[str, str] = {}
        self._originals: dict[str, str] = {}
        self.widened: dict[str, Tensor] = {}
        """For each result of casts that lose nothing, the tensor that they started from."""
        for op in ops:
            x = op.args.get("x")
            if not isinstance(x, Tensor) or not isinstance(op.out, Tensor):
                continue
            name = op.out.name
            if has_trait(op, Trait.VIEW):
                self._add_view(name, x.name, is_plain_set(op) or has_trait(op, Trait.ENDS_SEGMENT))
            elif has_trait(op, Trait.CASTS) and (narrow := self.widened.get(x.name, x)).dtype == op.out.dtype:
                # nvFuser drops casts that go up and come back.
                self._add_view(name, narrow.name, True)
            elif has_trait(op, Trait.CASTS) and dtypes.widens(x.dtype, op.out.dtype):
                self.widened[name] = self.widened.get(x.name, x)

    def _add_view(self, name: str, source: str, is_copy: bool) -> None:
        self.viewed[name], self._bases[name] = source, self.base(source)
        if is_copy:
            self._originals[name] = self.original(source)

    def base(self, name: str) -> str:
        """The input or computed tensor at the start of a chain of views."""
        return self._bases.get(name, name)

    def original(self, name: str) -> str:
        """The tensor at the start of a chain of copies."""
        return self._originals.get(name, name)

    def behind(self, value: Tensor) -> list[Op]:
        """The ops that a tensor depends on, with the one that makes it."""
        return live_ops(self.fusion._replace(outputs=(Output(value),)))

    def updates(self) -> list[tuple[int, Tensor, str]]:
        """Each in-place update: its position among the outputs, its value and its target."""
        outputs = enumerate(self.fusion.outputs)
        return [(at, value, into) for at, (value, into, _) in outputs if into and isinstance(value, Tensor)]

    def writes(self) -> list[tuple[int, Tensor, str]]:
        """The updates that change their target."""
        return [(at, value, into) for at, value, into in self.updates() if self.original(value.name) != into]

    def returns(self) -> list[tuple[int, Tensor]]:
        outputs = enumerate(self.fusion.outputs)
        return [(at, value) for at, (value, into, _) in outputs if into is None and isinstance(value, Tensor)]

    def behind_returns(self) -> dict[str, str]:
        """Each tensor whose storage the caller may receive, with the output that would hold it."""
        found: dict[str, str] = {}
        for _, value in self.returns():
            name: str | None = value.name
            while name is not None and name not in found:
                found[name] = value.name
                name = self.viewed.get(name)
        return found
