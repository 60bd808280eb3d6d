"""What a `FusionDefinition` collects: inputs, ops and outputs, and the spellings that date it."""

from typing import Any

from fuseir.diagnostics import Diagnostic, FuseirError, note, warning
from fuseir.frontend.arguments import Era
from fuseir.ir.fusion import Example, Fusion, Layout, Output
from fuseir.ir.graph import normalized
from fuseir.ir.values import Scalar, Tensor
from fuseir.ops import SPECS
from fuseir.ops.builder import Builder
from fuseir.ops.typecheck import check_arguments

_EARLY = "the API from before nvFuser 0.1.1"


class Recording(Builder):
    """A definition so far. The frontend's calls take one as their first argument."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[Tensor | Scalar] = []
        self._input_lines: list[int | None] = []
        self.outputs: list[Output] = []
        self.layouts: dict[str, Layout] = {}
        self.examples: list[Example | None] = []
        self.diagnostics: list[Diagnostic] = []
        self.is_early = False
        """It is known to be written in the API from before 0.1.1."""
        self._spellings: dict[Era, tuple[str, int | None]] = {}

    def add(self, kind: str, /, **args: Any) -> Any:
        result = super().add(kind, **args)
        check_arguments(self.ops[-1], SPECS[kind])
        return result

    def add_input(self, value: Any, example: Example | None = None) -> Any:
        self.inputs.append(value)
        self._input_lines.append(self.line)
        self.examples.append(example)
        return value

    def spelled(self, era: Era, what: str) -> None:
        """Record that the current call uses something that only some releases take."""
        self._spellings.setdefault(era, (what, self.line))
        self.is_early |= era == "early"

    def early_refusal(self, why: str) -> FuseirError:
        advice = "Write the call as a later release takes it, or give fuseir a dump from NVFUSER_DUMP=fusion_ir_math"
        return FuseirError("early-api", f"this script is in {_EARLY}, and {why}. {advice}", self.line)

    def _dated(self, api: str | None) -> list[Diagnostic]:
        """Say what the script's own API, or its later releases, would not take."""
        said = []
        for era, (what, line) in self._spellings.items():
            if era == "early":
                message = f"{what} is from {_EARLY}. No later release runs this script, but they run what `emit` writes"
                said.append(warning("early-api", message, line))
            elif era == "renamed" or (era == "old" and api != "direct"):
                message = f"only older releases take {what}; scripts and runs get the spelling of their own release"
                said.append(note("old-spelling", message, line))
            elif api not in (None, era):
                message = f"the script imports the {api} API, which does not take {what}; read as the other API would"
                said.append(warning("other-api", message, line))
        return said

    def rename_newest(self, tensor: Tensor, name: str) -> Tensor:
        """Give the script's own name to a tensor that nothing has used yet."""
        renamed = tensor._replace(name=name)
        if self.inputs and self.inputs[-1] is tensor:
            self.inputs[-1] = renamed
            self.layouts[name] = self.layouts.pop(tensor.name)
        elif self.ops and any(value is tensor for value in self.ops[-1].outputs):
            outputs = tuple(renamed if value is tensor else value for value in self.ops[-1].outputs)
            self.ops[-1] = self.ops[-1]._replace(outputs=outputs)
        else:
            return tensor
        return renamed

    def finish(self, line: int | None = None, api: str | None = None) -> Fusion:
        fusion = Fusion(
            tuple(self.inputs),
            tuple(self.outputs),
            tuple(self.ops),
            "script",
            line,
            layouts=dict(self.layouts),
            examples=tuple(self.examples) if any(self.examples) else (),
            knows_aliases=True,
            api=api,
            diagnostics=(*self.diagnostics, *self._dated(api)),
            input_lines={value.name: at for value, at in zip(self.inputs, self._input_lines, strict=True) if at},
        )
        return normalized(fusion)
