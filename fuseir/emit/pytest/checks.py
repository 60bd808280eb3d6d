"""The assertions on what one call has returned in `nvf_out`, and has left in `inputs`."""

from collections.abc import Callable
from typing import Any

from fuseir.analysis.reference.compare import depends_on_chance, places
from fuseir.analysis.reference.tolerances import Tolerance
from fuseir.analysis.replay import OutputType, output_types
from fuseir.analysis.sizes import Sized
from fuseir.diagnostics import Diagnostic, warning
from fuseir.emit.pytest import helpers
from fuseir.emit.pytest.reference import Reference
from fuseir.ir import Scalar, Tensor, dtypes


class Checks:
    """Collects the assertions in `lines`, with the helpers that they call and what they leave unchecked."""

    def __init__(self, given: Sized, reference: Reference) -> None:
        self.lines: list[str] = []
        self.helpers: list[Callable[..., Any]] = []
        self.caveats: list[Diagnostic] = []
        fusion = given.fusion
        pairs = zip(fusion.outputs, depends_on_chance(fusion), strict=True)
        self._by_chance = {output.value.name for output, is_random in pairs if is_random}
        results = places(reference.given.fusion) if reference.given else []
        count = len(results) - len(fusion.inputs) if reference.given else 0
        if reference.on_host and not all(tolerance.is_exact for tolerance in reference.tolerances):
            self.lines.append("# The tolerances are those of these inputs. Other sizes or values may need others.")
        self._check_outputs(given, [place.name for place in results[:count]], reference)
        if reference.given:
            self._check_inputs(given, [place.name for place in results[count:]], reference)

    @property
    def compares(self) -> bool:
        """Whether the assertions read `eager_out` or `eager_inputs`."""
        return any("eager_" in line for line in self.lines)

    def _check_outputs(self, given: Sized, computed: list[str], reference: Reference) -> None:
        returned = [output.value for output in given.fusion.outputs if output.into is None]
        self.lines.append(f"assert len(nvf_out) == {len(returned)}")
        pairs = zip(returned, output_types(given), places(given.fusion), strict=False)
        for at, (value, kind, place) in enumerate(pairs):
            actual = f"nvf_out[{at}]"
            if place.is_generator_state:
                self.lines.append(f"# {actual} is the state of a random generator, which differs between releases.")
            elif value.name not in computed:
                self._check_type(actual, kind)
            elif value.name in self._by_chance:
                self._check_type(actual, kind)
                self._check_bounds(actual, value, reference.tolerances[computed.index(value.name)])
            else:
                # nvFuser chooses how wide an index is.
                actual += ".long()" if isinstance(value, Tensor) and value.dtype == "index" else ""
                index = computed.index(value.name)
                self._compare(actual, f"eager_out[{index}]", value, reference.tolerances[index])

    def _check_inputs(self, given: Sized, written: list[str], reference: Reference) -> None:
        inputs, unchanged = given.fusion.inputs, []
        tolerances = reference.tolerances[len(reference.tolerances) - len(inputs) :]
        for at, (value, name, tolerance) in enumerate(zip(inputs, written, tolerances, strict=True)):
            if name in self._by_chance:
                self._check_bounds(f"inputs[{at}]", value, tolerance)
            elif name or not tolerance.is_exact or not _is_plain(value):
                self._compare(f"inputs[{at}]", f"eager_inputs[{at}]", value, tolerance, " afterwards")
            else:
                unchanged.append(at)
        if unchanged and len(unchanged) == len(inputs):
            self.lines.append(_assert_close("inputs, eager_inputs, rtol=0, atol=0"))
        elif len(unchanged) == 1:
            self.lines.append(_assert_close(f"inputs[{unchanged[0]}], eager_inputs[{unchanged[0]}], rtol=0, atol=0"))
        elif unchanged:
            self.lines += [
                f"for at in {unchanged}:",
                f"    {_assert_close('inputs[at], eager_inputs[at], rtol=0, atol=0')}",
            ]

    def _check_type(self, actual: str, kind: OutputType) -> None:
        if kind.shape is not None and None not in kind.shape:
            self.lines.append(f"assert {actual}.shape == {kind.shape}  # {kind.name}")
        elif kind.shape is not None:
            self.lines.append(f"assert {actual}.dim() == {len(kind.shape)}  # {kind.name}")
        if kind.dtype is not None:
            self.lines.append(f"assert {actual}.dtype == torch.{kind.dtype}")

    def _check_bounds(self, actual: str, value: Tensor | Scalar, tolerance: Tolerance) -> None:
        what = "its values are not checked"
        if tolerance.bounds is not None:
            what = "only their range is checked"
            low, high = map(_number, tolerance.bounds)
            self.lines.append(f"assert {low} <= {actual}.double().min() and {actual}.double().max() <= {high}")
        message = f"random numbers or an unspecified order decide the elements of {value.name}, so {what}"
        self.caveats.append(warning("values-unchecked", message))

    def _compare(
        self, actual: str, expected: str, value: Tensor | Scalar, tolerance: Tolerance, when: str = ""
    ) -> None:
        rtol, atol = _number(tolerance.rtol), _number(tolerance.atol or 0)
        if tolerance.atol is None:
            atol = f"{rtol} * {self._helper(helpers.typical)}({expected})" if isinstance(value, Tensor) else "0"
        arguments = f"{actual}, {expected}, rtol={rtol}, atol={atol}"
        if tolerance.loose or not _is_plain(value):
            loose = f", loose={tolerance.loose}" if tolerance.loose else ""
            statement = f"{self._helper(helpers.assert_mostly_close)}({arguments}{loose})"
        else:
            statement = _assert_close(arguments)
        self.lines.append(f"{statement}  # {value.name}{when}" if isinstance(value, Tensor) else statement)
        if tolerance.weakness:
            message = f"{value.name}{when} is hardly checked: {tolerance.weakness}"
            self.caveats.append(warning("values-unchecked", message))

    def _helper(self, function: Callable[..., Any]) -> str:
        self.helpers.append(function)
        return function.__name__


def _is_plain(value: Tensor | Scalar) -> bool:
    """Whether `assert_close` takes its dtype in every release of torch."""
    return isinstance(value, Scalar) or not dtypes.torch_name(value.dtype).startswith(("float8", "float4", "uint64"))


def _assert_close(arguments: str) -> str:
    return f"torch.testing.assert_close({arguments}, equal_nan=True, check_device=False)"


def _number(value: float) -> str:
    return f"{value:g}"
