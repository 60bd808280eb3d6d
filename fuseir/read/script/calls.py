"""Connects what a script calls to the model of nvFuser's frontend."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from fuseir.diagnostics import FuseirError, warning
from fuseir.frontend import CALLS, METHODS, invoke
from fuseir.frontend.definition import DataType, Definition
from fuseir.ir import Const, Example, Expr, Scalar, Tensor, dtypes
from fuseir.ops.spec import Mismatch
from fuseir.read.script import tensors
from fuseir.read.script.expressions import FAILURES, ITERTOOLS, MATH
from fuseir.read.script.objects import (
    Builtin,
    Class,
    Function,
    Handle,
    Imported,
    Instance,
    Operators,
    Scope,
    Unknown,
    find,
)
from fuseir.read.script.statements import Statements

DEFINITION = Class({}, is_definition=True)
_TENSOR_NAME = re.compile(r"(?:T|t|tv)(\d{1,9})")
_BUILDING = {"ops", *METHODS}
_RUNNING = ("execute", "validate", "manual_execute", "repro_script_for")
_CONTAINER_METHODS: dict[type, tuple[str, ...]] = {
    list: ("append", "extend", "insert", "pop", "copy", "reverse"),
    dict: ("items", "keys", "values", "get"),
}


def builds(node: ast.AST) -> bool:
    return any(
        isinstance(part, ast.Attribute) and part.attr in _BUILDING and ast.unparse(part.value) != "torch"
        for part in ast.walk(node)
    )


def _unwrap(value: Any) -> Any:
    """No call takes a list of lists."""
    if type(value) in (list, tuple):
        return [item.value if isinstance(item, Handle) else item for item in value]
    return value.value if isinstance(value, Handle) else value


def _wrap(owner: Instance, value: Any) -> Any:
    if isinstance(value, Tensor | Scalar | Const | Expr):
        return Handle(owner, value)
    return type(value)(_wrap(owner, item) for item in value) if type(value) in (list, tuple) else value


class Calls(Statements):
    def __init__(self, text: str) -> None:
        super().__init__(len(text))
        self._instances: list[Instance] = []
        self._text = text
        self._calling: Any = None
        # Tensors that the script gives no number take those after its own.
        self._first_spare = 1 + max(map(int, re.findall(rf"\b{_TENSOR_NAME.pattern}\b", text)), default=-1)

    def _takes_definition(self, function: Function) -> bool:
        first = next(iter(function.node.args.args), None)
        return first is not None and (first.arg == "fd" or "FusionDefinition" in ast.unparse(first))

    def _warn(self, instance: Instance, code: str, message: str, line: int | None) -> None:
        if instance.definition is not None and all(found.code != code for found in instance.definition.diagnostics):
            instance.definition.diagnostics.append(warning(code, message, line))

    def _instantiate(self, kind: Class, line: int) -> Instance:
        instance = Instance(kind, line, Definition() if kind.is_definition else None)
        if instance.definition is not None:
            instance.definition.next_tensor = self._first_spare
            self._instances.append(instance)
        return instance

    def _define(self, instance: Instance) -> None:
        """A subclass has its `definition` called when it first runs."""
        members = instance.kind.members
        if isinstance(members.get("definition"), Function) and instance.definition and not instance.definition.outputs:
            self.call_function(members["definition"], [instance], {}, instance.line)
            if "schedule" in members or "multidevice_schedule" in members:
                self._drop_schedule(instance, instance.line)

    def _drop_schedule(self, instance: Instance, line: int) -> None:
        self._warn(
            instance,
            "schedule-dropped",
            "the script schedules or shards the fusion by hand; only its definition is read",
            line,
        )

    def _execute(self, instance: Instance, line: int, inputs: Any = None, *rest: Any, **options: Any) -> Unknown:
        self._define(instance)
        if not instance.attributes.get("*ran"):
            instance.attributes["*ran"] = True
            self._record_inputs(instance, inputs, line)
        if used := [name for name in ("_enable_options", "_disable_options") if options.get(name)]:
            self._warn(
                instance,
                "options-dropped",
                f"`{used[0]}` is not carried over; set NVFUSER_ENABLE or NVFUSER_DISABLE",
                line,
            )
        return Unknown("the results of running a fusion", line)

    def _record_inputs(self, instance: Instance, inputs: Any, line: int | None) -> None:
        definition = instance.definition
        if definition is None or type(inputs) not in (list, tuple):
            return
        flat = [item for entry in inputs for item in (entry if type(entry) in (list, tuple) else (entry,))]
        if len(flat) != len(definition.inputs):
            if line is not None and not find(flat, Unknown):
                self._warn(
                    instance,
                    "input-count",
                    f"the script passes {len(flat)} inputs to a fusion that takes {len(definition.inputs)}; "
                    "ignored them",
                    line,
                )
            return
        for at, value in enumerate(flat):
            if isinstance(value, Example | int | float | complex):
                definition.examples[at] = value if isinstance(value, Example) else Example(value=value)

    def is_definition_class(self, base: Any) -> bool:
        return isinstance(base, Class) and base.is_definition

    def named(self, name: str, value: Any) -> None:
        if (
            isinstance(value, Handle)
            and isinstance(value.value, Tensor)
            and not value.is_named
            and value.owner.definition
        ):
            value.is_named = True
            found = _TENSOR_NAME.fullmatch(name)
            if found and (wanted := f"T{int(found[1])}") not in value.owner.names:
                value.owner.names.add(wanted)
                value.value = value.owner.definition.rename_newest(value.value, wanted)

    def skip(self, nodes: Sequence[ast.AST], why: Unknown, scope: Scope) -> None:
        for part in (part for node in nodes for part in ast.walk(node)):
            if isinstance(part, ast.Attribute) and part.attr in _BUILDING and builds(part):
                raise why.refusal(part.lineno)
            if isinstance(part, ast.Return | ast.Break | ast.Continue) and self._is_building():
                raise why.refusal(part.lineno)
            if isinstance(part, ast.Call) and isinstance(part.func, ast.Name):
                callee = scope.get(part.func.id)
                if isinstance(callee, Function) and builds(callee.node) and self._is_building():
                    raise why.refusal(part.lineno)
            owner = part.value if isinstance(part, ast.Attribute | ast.Subscript) else None
            if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
                scope[part.id] = why
            elif (
                isinstance(owner, ast.Name)
                and type(scope.get(owner.id)) in (list, dict)
                and (not isinstance(part, ast.Subscript) or not isinstance(part.ctx, ast.Load))
            ):
                scope[owner.id] = why
            elif isinstance(part, ast.Global | ast.Nonlocal) and self._is_building():
                raise why.refusal(part.lineno)

    def _is_building(self) -> bool:
        latest = self._instances[-1] if self._instances else None
        return bool(latest and latest.definition and latest.definition.inputs and not latest.definition.outputs)

    def _imported(self, path: str) -> Any:
        module, _, name = path.rpartition(".")
        if name == "FusionDefinition":
            return DEFINITION
        if module.endswith("DataType") and (name in dtypes.FROM_FRONTEND or name == "Null"):
            return DataType(dtypes.FROM_FRONTEND.get(name))
        if module == "torch" and name in tensors.DTYPES:
            return DataType(tensors.DTYPES[name])
        if module in ("torch", "torch.testing", "torch.cuda") and name in tensors.FUNCTIONS:
            return Builtin(tensors.FUNCTIONS[name])
        if (
            module in ("math", "torch", "numpy")
            and name in MATH
            and (module == "math" or isinstance(MATH[name], float))
        ):
            return MATH[name]
        if name == "torch_dtype_to_nvfuser_dtype":
            return Builtin(lambda dtype: DataType(dtype.name))
        if module == "itertools" and name in ITERTOOLS:
            return ITERTOOLS[name]
        if path == "functools.partial":
            return Builtin(self._partial, takes_unknowns=True)
        return Imported(path)

    def _partial(self, callee: Any, *args: Any, **keywords: Any) -> Any:
        node = getattr(callee, "node", None) or ast.Name("partial", lineno=1)
        return Builtin(
            lambda *more, **named: self.call(callee, [*args, *more], {**keywords, **named}, node), True, callee
        )

    def _abs(self, value: Any) -> Any:
        return (
            self.call_op(value.owner, "abs", [value], {}, self._calling.lineno)
            if isinstance(value, Handle)
            else abs(value)
        )

    def attribute(self, owner: Any, name: str, node: Any) -> Any:
        if isinstance(owner, Operators):
            return Builtin(
                lambda *args, **keywords: self.call_op(owner.owner, name, args, keywords, node.lineno),
                takes_unknowns=True,
            )
        if isinstance(owner, Instance):
            return self._member(owner, name, node)
        if isinstance(owner, Imported):
            return self._imported(f"{owner.path}.{name}")
        if isinstance(owner, Handle) and isinstance(owner.value, Tensor):
            if name == "ndim":
                return owner.value.rank
            if name == "dtype":
                return Builtin(lambda: DataType(owner.value.dtype))
            if name in CALLS:
                return Builtin(
                    lambda *args, **keywords: self.call_op(owner.owner, name, [owner, *args], keywords, node.lineno),
                    takes_unknowns=True,
                )
            self._drop_schedule(owner.owner, node.lineno)
        if isinstance(owner, Example):
            return (
                tensors.ATTRIBUTES[name](owner)
                if name in tensors.ATTRIBUTES
                else Builtin(partial(tensors.METHODS[name], owner))
            )
        if name in _CONTAINER_METHODS.get(type(owner), ()):
            method = getattr(owner, name)
            return Builtin(
                lambda *args: list(method()) if name in ("items", "keys", "values") else method(*args),
                name in ("append", "insert"),
            )
        if isinstance(owner, Class) and name in owner.members:
            return owner.members[name]
        if isinstance(owner, Unknown) and name in _BUILDING:
            raise owner.refusal(node.lineno)
        return owner if isinstance(owner, Unknown) else self.unknown(node)

    def _member(self, instance: Instance, name: str, node: Any) -> Any:
        if name in instance.attributes:
            return instance.attributes[name]
        member = instance.kind.members.get(name)
        if isinstance(member, Function):
            return self._partial(member, instance)
        if instance.definition is None or name in instance.kind.members:
            return instance.kind.members[name]
        if name == "ops":
            return Operators(instance)
        if name in METHODS:
            return Builtin(
                lambda *args, **keywords: self._invoke(instance, name, METHODS[name], args, keywords, node.lineno), True
            )
        if name in _RUNNING:
            return Builtin(partial(self._execute, instance, node.lineno), takes_unknowns=True)
        if name == "sched":
            self._drop_schedule(instance, node.lineno)
        return self.unknown(node)

    def call_op(self, owner: Instance, name: str, args: Sequence[Any], keywords: dict[str, Any], line: int) -> Any:
        if name not in CALLS:
            raise FuseirError("unknown-op", f"fuseir does not know the op `fd.ops.{name}`", line)
        return self._invoke(owner, f"ops.{name}", CALLS[name], args, keywords, line)

    def _invoke(
        self, owner: Instance, name: str, function: Any, args: Sequence[Any], keywords: dict[str, Any], line: int
    ) -> Any:
        given = [*args, *keywords.values()]
        self.spend(20, line)
        for value in given:
            if isinstance(value, Handle):
                value.is_named = True
            elif found := find(value, (Unknown, Imported)):
                raise (found if isinstance(found, Unknown) else Unknown(f"`{found.path}`", line)).refusal(line)
        assert owner.definition is not None
        owner.definition.line = line
        try:
            result = invoke(
                function,
                owner.definition,
                list(map(_unwrap, args)),
                {key: _unwrap(value) for key, value in keywords.items()},
            )
        except Mismatch as why:
            raise FuseirError("bad-call", f"nvFuser would reject this call of `fd.{name}`: {why}", line) from None
        # A call that changes nothing returns its operand.
        return next((value for value in given if isinstance(value, Handle) and value.value is result), None) or _wrap(
            owner, result
        )

    def call(self, callee: Any, args: list[Any], keywords: dict[str, Any], node: Any) -> Any:
        if isinstance(callee, Builtin):
            self._calling = node
            if callee.call in tensors.FUNCTIONS.values():
                stand_ins = {"device": "cuda"}
                keywords = {
                    key: stand_ins.get(key)
                    if key in tensors.INCIDENTAL and isinstance(value, Unknown | Imported)
                    else value
                    for key, value in keywords.items()
                }
            if not callee.takes_unknowns and (found := find([args, keywords], Unknown, 2)):
                return found
            try:
                result = callee.call(*args, **keywords)
            except FAILURES:
                return self.unknown(node)
            self.spend(len(result) if type(result) in (list, tuple, dict) else 0, node.lineno)
            return result
        if isinstance(callee, Function):
            return self.call_function(callee, args, keywords, node.lineno)
        if isinstance(callee, Class):
            instance = self._instantiate(callee, node.lineno)
            if isinstance(callee.members.get("__init__"), Function):
                self.call_function(callee.members["__init__"], [instance, *args], keywords, node.lineno)
            return instance
        return self._call_unknown(callee, args, keywords, node)

    def _call_unknown(self, callee: Any, args: list[Any], keywords: dict[str, Any], node: Any) -> Any:
        result = self.unknown(node)
        function = getattr(args[0], "wraps", args[0]) if args else None
        if isinstance(function, Function) and self._takes_definition(function):
            # A test harness, which takes a definition and its inputs.
            instance = self._instantiate(DEFINITION, function.node.lineno)
            self.call(args[0], [instance], {}, node)
            return self._execute(instance, node.lineno, args[1] if len(args) > 1 else keywords.get("inputs"))
        passed = find([args, keywords], (Instance, Operators), 3)
        definition = passed and getattr(passed, "owner", passed).definition
        if definition is not None and not definition.outputs and not result.what.startswith("`super("):
            raise result.refusal()
        return result
