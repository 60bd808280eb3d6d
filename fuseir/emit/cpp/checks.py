"""The assertions on what one call has returned in `outputs`, and has left in its inputs."""

from collections.abc import Iterator, Sequence

from fuseir.analysis.reference.compare import depends_on_chance, places
from fuseir.analysis.reference.tolerances import Tolerance
from fuseir.analysis.replay import output_types
from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import Diagnostic, warning
from fuseir.emit.cpp.aten import NoReference
from fuseir.emit.cpp.expected import expected
from fuseir.emit.cpp.syntax import aten_type, braced, literal, variable
from fuseir.emit.pytest.reference import Reference
from fuseir.ir import Example, Scalar, Tensor, dtypes
from fuseir.ops import SPECS

_VALIDATED_DTYPES = ("float32", "complex64", "int32", "int64", "bool")
_VALIDATOR = Tolerance(rtol=2.2e-6, atol=1.6e-6)
"""What `testValidate` allows those floats, unless a reduction leads to them. It has no way to allow more."""


class Checks:
    """Writes the assertions, and collects in `said` what they leave unchecked."""

    def __init__(self, given: Sized, reference: Reference, has_holder: bool) -> None:
        self._given, self._on_host, self._has_holder = given, reference.on_host, has_holder
        fusion = given.fusion
        self._returned = [value for value, into, _ in fusion.outputs if into is None]
        pairs = zip(fusion.outputs, depends_on_chance(fusion), strict=True)
        self._by_chance = {output.value.name for output, is_random in pairs if is_random}
        results = zip(places(reference.given.fusion) if reference.given else (), reference.tolerances, strict=True)
        self._tolerances = {place.name: tolerance for place, tolerance in results if not place.is_generator_state}
        self.wanted = expected(given, reference.on_host)
        self.said: list[Diagnostic] = list(reference.caveats)

    def lines(self, fusion: str, examples: Sequence[Example]) -> Iterator[str]:
        """`fusion` is the expression that gives the fusion, and `examples` are the call's arguments."""
        yield from self._types()
        outputs = list(zip(self._returned, self.wanted.outputs, strict=True))
        # It takes a reference for every output or for none.
        if outputs and not self.wanted.updated and all(self._suits_validator(*pair) for pair in outputs):
            moved = ".to(options.device())" if self._on_host else ""
            wanted = braced(f"{want}{moved}" for _, want in outputs)
            yield f"testValidate({fusion}, outputs, inputs, {wanted}, __LINE__, __FILE__);"
        else:
            for at, (value, want) in enumerate(outputs):
                yield from self._values(self._output(at), value, want)
        written = {into: value for value, into, _ in self._given.fusion.outputs}
        for value, example in zip(self._given.fusion.inputs, examples, strict=True):
            if value.name in written:
                want = self.wanted.updated[value.name]
                yield from self._values(variable("t", value.name), written[value.name], want, value.dtype)
            elif value.name in self.wanted.kept:
                has_nan = any(x != x for x in (*(example.data or ()), *(example.bounds or ())))
                got, want = variable("t", value.name), self.wanted.kept[value.name]
                yield self._comparison(got, want, value.dtype, Tolerance() if has_nan else None)

    def _output(self, at: int) -> str:
        return f"outputs[{at}].as<at::Tensor>()" if self._has_holder else f"outputs[{at}]"

    def _types(self) -> Iterator[str]:
        """A comparison would convert dtypes and broadcast shapes."""
        yield f"ASSERT_EQ(static_cast<int64_t>(outputs.size()), {len(self._returned)});"
        for at, (_, shape, dtype) in enumerate(output_types(self._given)):
            if shape is not None:
                sizes = ", ".join("testing::_" if size is None else literal(size) for size in shape)
                yield f"ASSERT_THAT({self._output(at)}.sizes(), testing::ElementsAre({sizes}));"
            if dtype is not None:
                yield f"ASSERT_EQ({self._output(at)}.scalar_type(), {aten_type(dtype)});"

    def _suits_validator(self, value: Tensor | Scalar, want: str | NoReference) -> bool:
        """Whether nvFuser's own validator passes every right result, and no plainly wrong one."""
        own = self._tolerances.get(value.name)
        if own is None or isinstance(want, NoReference) or value.name in self._by_chance or own.weakness:
            return False
        reduces = any(SPECS[op.kind].family in ("reduction", "matmul") for op in self._given.fusion.ops)
        is_within = own.atol is not None and own.atol <= (_VALIDATOR.atol or 0) and own.rtol <= _VALIDATOR.rtol
        return value.dtype in _VALIDATED_DTYPES and (own.is_exact or (is_within and not own.loose and not reduces))

    def _values(
        self, got: str, value: Tensor | Scalar, want: str | NoReference, dtype: str | None = None
    ) -> Iterator[str]:
        tolerance = self._tolerances.get(value.name)
        # With no tolerance, the reference has said why. An empty tensor has no values.
        if tolerance is None or (isinstance(value, Tensor) and 0 in self._given.sizes.shape_of(value)):
            return
        if value.name in self._by_chance:
            what = "its values are not checked"
            if tolerance.bounds is not None and isinstance(value, Tensor):
                what = "only their range is checked"
                for check, end, bound in zip(("GE", "LE"), ("min", "max"), tolerance.bounds, strict=True):
                    yield f"EXPECT_{check}({got}.to(at::kDouble).{end}().item<double>(), {literal(bound)});"
            self._say(f"random numbers or an unspecified order decide the elements of {value.name}, so {what}")
        elif isinstance(want, NoReference):
            self._say(f"the values of {value.name} are not checked: {want}")
        else:
            if tolerance.weakness:
                self._say(f"{value.name} is hardly checked: {tolerance.weakness}")
            yield self._comparison(got, want, dtype or value.dtype, tolerance)

    def _say(self, message: str) -> None:
        self.said.append(warning("values-unchecked", message))

    def _comparison(self, got: str, want: str, dtype: str, tolerance: Tolerance | None) -> str:
        """With no tolerance the two must be equal, and hold no NaN."""
        got += ".cpu()" if self._on_host else ""
        is_whole = (dtypes.category(dtype) or 0) < dtypes.FLOATING
        # nvFuser chooses how wide an index is, and ATen compares neither of the other two.
        if dtype == "index" or dtype.startswith(("uint", "float8")):
            got, want = (f"{x}.to({aten_type('int64' if is_whole else 'float32')})" for x in (got, want))
        if tolerance is None or (is_whole and not tolerance.loose):
            return f"EXPECT_TRUE(at::equal({got}, {want}));"
        rtol = literal(tolerance.rtol)
        typical = f"{want}.abs().to(at::kDouble).nan_to_num(0.0, 0.0).mean().item<double>()"
        atol = f"{rtol} * {typical}" if tolerance.atol is None else literal(tolerance.atol)
        operands = f"{got}, {want}" + ("" if is_whole else f", /*rtol=*/{rtol}, /*atol=*/{atol}, /*equal_nan=*/true")
        if tolerance.loose:
            wrong = f"at::ne({operands})" if is_whole else f"at::isclose({operands}).logical_not()"
            return f"EXPECT_LE({wrong}.sum().item<int64_t>(), {tolerance.loose});"
        return f"EXPECT_TRUE(at::allclose({operands}));"
