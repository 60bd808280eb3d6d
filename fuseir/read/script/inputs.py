"""Follows the torch tensors of a script: how they are made, which share memory, and what changes them."""

import ast
import re
from functools import partial
from typing import Any

from fuseir.diagnostics import Diagnostic, note, warning
from fuseir.ir import Example, dtypes
from fuseir.read.script import outside, strides, tensors
from fuseir.read.script.classes import Classes
from fuseir.read.script.data import FAILURES, NUMBERS
from fuseir.read.script.objects import (
    UNBOUND,
    Builtin,
    Device,
    Imported,
    Names,
    TorchDtype,
    TorchTensor,
    Undecided,
    Unknown,
    current,
    first_unknown,
)
from fuseir.read.script.operators import OPERATORS
from fuseir.read.script.paths import Action
from fuseir.read.script.tensors import Inexact, Made

_INCIDENTAL = ("low", "high", "device", "requires_grad")
"""Options that a tensor's sizes do not depend on, so that a tensor is read even if they are not."""
_WITHOUT_EFFECT = ("generator", "pin_memory", "non_blocking")
_SETTINGS = {"set_default_dtype": "dtype", "set_default_device": "device", "cuda.set_device": "gpu"}


def _unknown_values(why: Unknown, x: Example) -> Diagnostic:
    """What to say of an input whose elements are not known. It matters less if they were random floats anyway."""
    was_random = dtypes.category(x.dtype or "") == dtypes.FLOATING and x.data is None
    was_random &= x.bounds is None or x.bounds[0] != x.bounds[1]
    message = f"an input's elements depend on {why.what}; random ones stand in for them"
    return (note if was_random else warning)("assumed-values", message, why.line)


class Inputs(Classes):
    """Adds torch to the script reader."""

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.torch = Names(dtype=TorchDtype("float32"), device="cpu", gpu=0)
        """torch's default dtype and device, and its current GPU."""

    def described(self, value: Any) -> TorchTensor:
        """A tensor as it now is, in a record of its own. Raises Undecided if it is not known."""
        self.look_at(value)
        if not isinstance(tensor := current(value), TorchTensor):
            raise Undecided(first_unknown(tensor, 0))
        assert isinstance(tensor.example, Example)
        example, caveats, write = tensor.example, tensor.caveats, tensor.storage.last_write
        if write is not tensor.as_of:
            assert write is not None
            example, caveats = tensors.without_values(example).example, (*caveats, _unknown_values(write, example))
        return TorchTensor(example, tensor.storage, write, caveats)

    def _example(self, value: Any) -> Any:
        return self.described(value).example

    def _derived(self, made: Made, source: Any = None, is_view: bool = False) -> TorchTensor:
        tensor = self.described(source) if source else TorchTensor(made)  # type: ignore[arg-type]
        caveats = tensor.caveats
        if isinstance(made, Inexact):
            before = tensor.example if source else made.example._replace(data=None if made.was_drawn else ())
            caveats = caveats or (_unknown_values(self.unknown(self.call_node), before),)  # type: ignore[arg-type]
            made = made.example
        return (
            TorchTensor(made, tensor.storage, tensor.as_of, caveats) if is_view else TorchTensor(made, caveats=caveats)
        )

    def device_name(self, given: Any) -> str:
        """`cpu`, `cuda` for the first GPU, or such as `cuda:1`."""
        name = f"cuda:{given}" if type(given) is int else given.name if isinstance(given, Device) else given
        if type(name) is not str or not re.fullmatch(r"cpu|cuda(:\d{1,3})?", name):
            raise Undecided(first_unknown(given))
        if name == "cuda" and self.torch["gpu"] != 0:
            return self.device_name(self.torch["gpu"])
        return "cuda" if name == "cuda:0" else name

    def _placed(self, given: Any) -> tuple[str, tuple[Diagnostic, ...]]:
        try:
            return self.device_name(given), ()
        except Undecided as failure:
            if failure.why is None:
                raise
            message = f"an input's device depends on {failure.why.what}; took the first GPU"
            return "cuda", (warning("needs-running", message, failure.why.line or self.line),)

    def _make(self, name: str, like: Any, /, *args: Any, **options: Any) -> TorchTensor:
        """Call a factory such as `randn`, or make a tensor `like` another."""
        options = {key: value for key, value in options.items() if key not in _WITHOUT_EFFECT}
        caveats: tuple[Diagnostic, ...] = ()
        for key in _INCIDENTAL:
            if key != "device" and name != "randint" and (why := first_unknown(options.get(key))):
                message = f"an input's `{key}` depends on {why.what}; left it out"
                options[key], caveats = None, (*caveats, note("assumed-values", message, self.line))
        device, requires_grad = options.pop("device", None), bool(options.pop("requires_grad", False))
        dtype, memory_format = options.pop("dtype", None), options.pop("memory_format", None)
        if dtype is not None and not isinstance(dtype, TorchDtype):
            raise Undecided(first_unknown(dtype))
        if like is None:
            default = self.torch["dtype"]
            if dtype is None and not isinstance(default, TorchDtype):
                raise Undecided(default)
            made = tensors.FACTORIES[name](
                *args, dtype=dtype and dtype.name, default=(dtype or default).name, **options
            )
            device = self.torch["device"] if device is None else device
        else:
            x = self._example(like)
            x = tensors.laid_out(x, tensors.in_format(x, memory_format))._replace(
                dtype=dtype.name if dtype else x.dtype
            )
            made = (tensors.filled if name == "full" else tensors.FILLS[name])(x, *args, *options.values())
            device = _exact_device(x) if device is None else device
        tensor, (device, assumed) = self._derived(made), self._placed(device)
        x = self._example(tensor)._replace(device=device, requires_grad=requires_grad)
        if like is None and memory_format is not None:
            x = tensors.laid_out(x, tensors.in_format(x, memory_format))
        return TorchTensor(x, caveats=tensor.caveats + caveats + assumed)

    def _configure(self, setting: str, value: Any) -> None:
        if setting == "gpu" and not first_unknown(value):
            value = int(self.device_name(value).partition(":")[2] or 0)
        self.store(self.torch, setting, "cpu" if value is None else first_unknown(value) or value)

    def on_device(self, device: Device, body: Action) -> None:
        """Run the body of a `with` that sets the default device or the current GPU."""
        setting = "device" if device.selects is UNBOUND else "gpu"
        before, value = self.torch[setting], device if device.selects is UNBOUND else device.selects
        try:
            self._configure(setting, value)
        except Undecided:
            self.store(self.torch, setting, Unknown("the current GPU", self.line))
        self.cleaning_up(body, partial(self.store, self.torch, setting, before))

    def torch_member(self, name: str) -> Any:
        """What `torch.NAME` is, or `UNBOUND`."""
        short = name.removeprefix("testing.")
        if name in tensors.DTYPES:
            return TorchDtype(tensors.DTYPES[name])
        if short in tensors.FACTORIES:
            return Builtin(partial(self._make, short, None), takes_unknowns=True)
        if name.endswith("_like") and name[:-5] in (*tensors.FILLS, "full"):
            return Builtin(lambda like, *args, **options: self._make(name[:-5], like, *args, **options), True)
        if name in (*strides.VIEWS, *tensors.COPIES, "as_strided", "numel"):
            return Builtin(lambda tensor, *args, **options: self._call_method(tensor, name, *args, **options))
        if name in _SETTINGS:
            return Builtin(partial(self._configure, _SETTINGS[name]), takes_unknowns=True)
        if name == "set_default_tensor_type":
            return Builtin(self._forget_settings, takes_unknowns=True)
        functions: dict[str, Any] = {
            "device": lambda kind, index=None: _device(kind, index),
            "Size": lambda sizes: strides.sizes([self.items(sizes)]),
            "is_tensor": lambda value: first_unknown(value, 0) or isinstance(value, TorchTensor),
            "get_default_dtype": lambda: self.torch["dtype"],
            "cuda.is_available": lambda: True,
            "cuda.current_device": lambda: self.torch["gpu"],
        }
        return Builtin(functions[name]) if name in functions else UNBOUND

    def _forget_settings(self, *_: Any) -> None:
        for setting in ("dtype", "device"):
            self.forget_name(self.torch, setting, self.unknown(self.call_node))

    def tensor_attribute(self, tensor: TorchTensor, name: str, node: Any) -> Any:
        """An attribute or a bound method of a tensor, or `UNBOUND`."""
        self.call_node = node
        if name in tensors.ATTRIBUTES:
            return tensors.ATTRIBUTES[name](self._example(tensor))
        if name == "device":
            return _exact_device(self._example(tensor))
        if name in ("T", "mT"):
            view = strides.reverse if name == "T" else partial(strides.transpose, dim0=-2, dim1=-1)
            return self._derived(tensors.viewed(self._example(tensor), view), tensor, is_view=True)
        if outside.is_in_place(name):
            return Builtin(partial(self._change, tensor, name), True, (tensor,), changes=True)
        own = ("as_strided", "detach", "contiguous", "to", "type", "cuda", "cpu")
        if name in (*own, *strides.VIEWS, *tensors.COPIES, *tensors.FACTS, *tensors.DTYPES):
            return Builtin(partial(self._call_method, tensor, name), True, (tensor,))
        return UNBOUND

    def _call_method(self, tensor: Any, name: str, /, *args: Any, **options: Any) -> Any:
        x = self._example(tensor)
        if name in tensors.FACTS:
            return tensors.FACTS[name](x, *args, **options)
        if name in tensors.COPIES:
            return self._derived(tensors.COPIES[name](x, *args, **options), tensor)
        if name == "contiguous":
            layout = tensors.in_format(x, *args, **(options or (args and {}) or _CONTIGUOUS))
            is_so = strides.is_laid_out_as(tensors.window(x), layout)
            return tensor if is_so else self._derived(tensors.laid_out(x, layout), tensor)
        if name in ("to", "type", "cuda", "cpu", *tensors.DTYPES):
            first = {"cuda": () if args or "device" in options else ("cuda",), "cpu": ("cpu",), "to": (), "type": ()}
            first_args = first[name] if name in first else (TorchDtype(tensors.DTYPES[name]),)
            if name == "type" and not (args and isinstance(args[0], TorchDtype)):
                raise Undecided
            return self._move(
                tensor, *first_args, *args, **{k: v for k, v in options.items() if k not in _WITHOUT_EFFECT}
            )
        if name == "detach":
            made: Made = x._replace(requires_grad=False)
        elif name == "as_strided":
            made = tensors.as_strided(x, *args, **options)
        elif name == "view" and (dtype := options.get("dtype") or next(iter(args), None)) and type(dtype) is TorchDtype:
            made = tensors.reinterpreted(x, dtype.name)
        else:
            made = tensors.viewed(x, lambda window: strides.VIEWS[name](window, *args, **options))
        return self._derived(made, tensor, is_view=True)

    def _move(
        self, tensor: TorchTensor, *args: Any, dtype: Any = None, device: Any = None, memory_format: Any = None
    ) -> Any:
        """`Tensor.to`, which gives the tensor itself if there is nothing to do."""
        x = self._example(tensor)
        for arg in args:
            if isinstance(arg, TorchTensor):
                dtype, device = TorchDtype(self._example(arg).dtype), _exact_device(self._example(arg))
            elif isinstance(arg, TorchDtype):
                dtype = arg
            elif first_unknown(arg) and not (len(args) == 2 or dtype or _names_a_device(arg)):
                raise Undecided(first_unknown(arg))
            else:
                device = arg
        if dtype is not None and not isinstance(dtype, TorchDtype):
            raise Undecided(first_unknown(dtype))
        device, assumed = (x.device, ()) if device is None else self._placed(device)
        layout = tensors.in_format(x, memory_format)
        if (device, dtype.name if dtype else x.dtype) == (x.device, x.dtype) and not assumed:
            if memory_format in (None, Imported("torch.preserve_format")) or strides.is_laid_out_as(
                tensors.window(x), layout
            ):
                return tensor
            is_channels_last = "channels_last" in memory_format.path
            if not (is_channels_last and strides.is_laid_out_as(tensors.window(x), strides.contiguous(x.shape))):
                raise Undecided  # torch copies or not by a guess at the present format.
        moved = tensors.laid_out(x, layout)._replace(device=device)
        made = self._derived(tensors.converted(moved, dtype.name) if dtype and dtype.name != x.dtype else moved, tensor)
        made.caveats += assumed
        return made

    def _change(self, tensor: TorchTensor, name: str, /, *args: Any, **options: Any) -> Any:
        """Call a method such as `zero_` or `t_`."""
        why = self.unknown(self.call_node)
        try:
            if name == "requires_grad_":
                wanted = args[0] if args else options.get("requires_grad", True)
                changed = self._derived(self._example(tensor)._replace(requires_grad=wanted is True), tensor, True)
            elif name == "detach_" or outside.changes_layout(name):
                changed = self._call_method(tensor, name[:-1], *args, **options)
            else:
                source = self.described(*args) if name == "copy_" else None
                made = tensors.WRITES[name](self._example(tensor), *([source.example] if source else args), **options)
                changed = self._derived(made, tensor)
                changed.caveats += source.caveats if source else ()
                self.overwrite(tensor, why)
                changed.as_of = tensor.storage.last_write
        except FAILURES:
            if outside.changes_layout(name):
                self.forget_name(vars(tensor), "example", why)
            self.overwrite(tensor, why)
            self.may_raise(why)
            return tensor
        self.store(vars(tensor), "example", changed.example)
        self.store(vars(tensor), "as_of", changed.as_of)
        tensor.caveats = changed.caveats
        return tensor

    def set_tensor_attribute(self, tensor: TorchTensor, name: str, value: Any, node: Any) -> None:
        self.call_node = node
        if name == "requires_grad":
            self._change(tensor, "requires_grad_", value)
        elif name in ("data", "real", "imag"):
            self.forget_name(vars(tensor), "example", self.unknown(node))

    def index_tensor(self, tensor: TorchTensor, key: Any, node: Any) -> Any:
        self.call_node = node
        made = tensors.viewed(self._example(tensor), lambda window: strides.subscript(window, key))
        return self._derived(made, tensor, is_view=True)

    def operate_on_tensor(self, kind: type, operands: list[Any], node: Any) -> Any:
        self.call_node = node
        if kind is ast.USub:
            return self._call_method(operands[0], "neg")
        is_reversed = not isinstance(operands[0], TorchTensor)
        tensor, number = reversed(operands) if is_reversed else operands
        if type(number) not in NUMBERS or kind in (ast.In, ast.NotIn, ast.MatMult):
            raise Undecided
        x = self._example(tensor)
        x = tensors.laid_out(x, tensors.in_format(x, None))
        if issubclass(kind, ast.cmpop):
            return self._derived(tensors.without_values(x._replace(dtype="bool", requires_grad=False)), tensor)
        return self._derived(tensors.with_number(x, OPERATORS[kind][0], number, is_reversed), tensor)


_CONTIGUOUS = {"memory_format": Imported("torch.contiguous_format")}


def _names_a_device(value: Any) -> bool:
    return isinstance(value, Unknown) and "device" in value.what.lower()


def _exact_device(x: Example) -> Device:
    return Device("cuda:0" if x.device == "cuda" else x.device or "cpu")


def _device(kind: Any, index: Any) -> Device:
    name = kind.name if isinstance(kind, Device) else f"cuda:{kind}" if type(kind) is int else kind
    if type(name) is not str or type(index) not in (int, type(None)):
        raise Undecided
    return Device(name if index is None else f"{name}:{index}")
