"""Lowers the instructions that use memory. An asynchronous copy is done at once, so nothing waits for one."""

from __future__ import annotations

from collections.abc import Sequence

from fuseir.ptx.arithmetic import Lowering, plain
from fuseir.ptx.operations import ATOMIC, BITS, FLOATS, OPERATIONS
from fuseir.ptx.scope import Place, Scope, members
from fuseir.ptx.steps import Builder, Register
from fuseir.ptx.syntax import Operand, Unmodelled, integer

_SEES_OTHER_THREADS = {"volatile", "relaxed", "acquire"}
_UPDATES = ("cas", "exch", "inc", "dec", "add", "min", "max", "and", "or", "xor")
_RANK_SHIFT = 24
"""As in runtime/access.c."""


def _space(words: Sequence[str]) -> str:
    return "shared" if any(word.startswith("shared") for word in words) else "generic"


def _numbers(place: Place, size: int, count: int, flag: bool = False) -> tuple[int, ...]:
    if size not in (1, 2, 4, 8) or count not in (1, 2, 4, 8):
        raise Unmodelled
    return size, count, place.space == "shared", place.offset, flag


def read(builder: Builder, place: Place, size: int, into: Sequence[Register], polls: bool = False) -> None:
    builder.add(
        "load", into, [place.base], _numbers(place, size, len(into), polls), is_pure=place.space == "parameters"
    )


def _write(builder: Builder, place: Place, size: int, values: Sequence[Register]) -> None:
    builder.add("store", (), [place.base, *values], _numbers(place, size, len(values)))


def _update(builder: Builder, place: Place, name: str, first: Register, second: Register | None = None) -> Register:
    """Apply an operation to memory as one step, and give the old value."""
    if name not in OPERATIONS or name.partition(".")[0] not in ATOMIC:
        raise Unmodelled
    kind = OPERATIONS[name].result
    old = builder.register(BITS[kind] == 64)
    inputs = [builder.resized(value, True) for value in (first, first if second is None else second)]
    # Floats are added by `add`, or by `cas` in a loop.
    is_unordered = kind in FLOATS or name.startswith("cas")
    builder.add("atomic", [old], [place.base, *inputs], _numbers(place, BITS[kind] // 8, 1, is_unordered), name)
    return old


def load(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    builder, kind = scope.builder, words[-1]
    place, is_wide = scope.place(operands[1], _space(words)), BITS[kind] == 64
    targets = [scope.target(member, kind) for member in members(operands[0])]
    extends = kind in ("s8", "s16")
    loaded = [own if builder.is_wide[own] == is_wide and not extends else builder.register(is_wide) for own in targets]
    read(builder, place, BITS[kind] // 8, loaded, polls=not _SEES_OTHER_THREADS.isdisjoint(words))
    for target, value in zip(targets, loaded, strict=True):
        if target != value:
            builder.move(target, builder.compute(f"cvt.s32.{kind}", value) if extends else value, kind[0] == "s")
    if "acquire" in words:
        builder.add("fence")


def store(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    builder, kind = scope.builder, words[-1]
    if "release" in words:
        builder.add("fence")
    values = [scope.value(member, kind) for member in members(operands[1])]
    _write(builder, scope.place(operands[0], _space(words)), BITS[kind] // 8, values)
    if "async" in words:
        _signal(builder, scope.place(operands[2], "shared"), 0, builder.constant(-len(values) * BITS[kind] // 8))


def atomic(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    """atom, and red, which gives no result."""
    builder, kind = scope.builder, plain(words[-1])
    target, address, *values = operands if words[0] == "atom" else ["_", *operands]
    how = next((word for word in words if word in _UPDATES), None)
    if how is None:
        raise Unmodelled
    name = "add.ftz.f32" if (how, kind, _space(words)) == ("add", "f32", "generic") else f"{how}.{kind}"
    inputs = [scope.value(value, kind) for value in values[: 1 + (how == "cas")]]
    builder.move(scope.target(target, kind), _update(builder, scope.place(address, _space(words)), name, *inputs))


def _copy_words(builder: Builder, to: Place, source: Place, words: Sequence[Register]) -> None:
    read(builder, source, 4, words)
    _write(builder, to, 4, words)


def copy(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    builder = scope.builder
    if words[-1] in ("commit_group", "wait_group", "wait_all", "read"):
        return
    if words[2] == "bulk":
        return _copy_in_bulk(scope, words, operands)
    if words[2] not in ("ca", "cg") or "L2::cache_hint" in words:
        raise Unmodelled
    to, source, size = scope.place(operands[0], "shared"), scope.place(operands[1]), integer(str(operands[2]))
    values = [builder.register() for _ in range(size // 4)]
    if len(operands) == 3:
        return _copy_words(builder, to, source, values)
    for value in values:
        builder.move(value, builder.constant(0))
    if scope.is_predicate(operands[3]):
        with builder.only_if(scope.value(operands[3], "pred"), holds=False):
            read(builder, source, 4, values)
    else:
        wanted = scope.value(operands[3], "u32")
        with builder.only_if(builder.compute("setp.ne.u32", wanted, builder.constant(0))):
            with builder.only_if(builder.compute("setp.ne.u32", wanted, builder.constant(size))):
                builder.add("unmodelled")
            read(builder, source, 4, values)
    _write(builder, to, 4, values)


def _copy_in_bulk(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    """The form of TMA that needs no tensor map."""
    builder = scope.builder
    spaces = [_space([word]) for word in words[3:5] if word.startswith(("shared", "global"))]
    if len(spaces) != 2:
        raise Unmodelled
    to, source = (scope.place(operand, space) for operand, space in zip(operands, spaces, strict=False))
    size, again = scope.value(operands[2], "u32"), builder.label()
    done = builder.move(builder.register(True), builder.constant(0, True))
    builder.add("label", numbers=[again])
    with builder.only_if(builder.compute("setp.lt.u64", done, builder.resized(size, True))):
        ends = [end._replace(base=builder.compute("add.u64", end.base, done)) for end in (to, source)]
        _copy_words(builder, ends[0], ends[1], [builder.register() for _ in range(4)])
        builder.compute("add.u64", done, builder.constant(16, True), into=done)
        builder.add("jump", numbers=[again])
    if "bulk_group" not in words:
        _signal(builder, scope.place(operands[3], "shared"), 0, builder.compute("neg.s32", size))


def _signal(builder: Builder, barrier: Place, arrivals: int, awaited_bytes: Register) -> Register:
    return _update(builder, barrier, "mbarrier.update", builder.constant(arrivals), awaited_bytes)


def mbarrier(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    builder, verb = scope.builder, words[1]
    if verb == "init":
        state = builder.compute("mbarrier.init", scope.value(operands[1], "u32"))
        _write(builder, scope.place(operands[0], _space(words)), 8, [state])
    elif verb == "arrive" and len(operands) == 2 + ("expect_tx" in words):
        awaited = scope.value(operands[2] if "expect_tx" in words else "0", "u32")
        builder.move(
            scope.target(operands[0], "u64"), _signal(builder, scope.place(operands[1], _space(words)), 1, awaited)
        )
    elif verb in ("test_wait", "try_wait"):
        read(builder, scope.place(operands[1], _space(words)), 8, [state := builder.register(True)], polls=True)
        if "parity" in words:
            awaited = builder.compute("and.u32", scope.value(operands[2], "u32"), builder.constant(1))
        else:
            awaited = builder.compute("mbarrier.phase", scope.value(operands[2], "u64"))
        phase = builder.compute("mbarrier.phase", state)
        builder.compute("setp.ne.u32", phase, awaited, into=scope.target(operands[0], "pred"))
    elif verb != "inval":
        raise Unmodelled


def convert_address(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    builder, address = scope.builder, scope.value(operands[1], "u64")
    if _space(words) == "shared":
        address = builder.compute("sub.u64" if "to" in words else "add.u64", address, builder.special("shared"))
    builder.move(scope.target(operands[0], words[-1]), address)


def map_address(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    """The address of the same shared variable in another block of the cluster."""
    builder = scope.builder
    if _space(words) != "shared":
        raise Unmodelled
    window = builder.compute("add.u32", scope.value(operands[2], "u32"), builder.constant(1))
    address = builder.compute("pack.u32", scope.value(operands[1], "u32"), window, builder.constant(_RANK_SHIFT))
    builder.move(scope.target(operands[0], words[-1]), address)


def fence(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    scope.builder.add("fence")


def hint(scope: Scope, words: list[str], operands: Sequence[Operand]) -> None:
    """It changes how fast a GPU is, and no value."""


LOWERINGS: dict[str, Lowering] = {
    "ld": load,
    "ldu": load,
    "st": store,
    "atom": atomic,
    "red": atomic,
    "cp": copy,
    "mbarrier": mbarrier,
    "cvta": convert_address,
    "mapa": map_address,
    "membar": fence,
    "fence": fence,
    **dict.fromkeys(("prefetch", "prefetchu", "griddepcontrol", "setmaxnreg"), hint),
}
