"""Writes a fusion as nvFuser's `printMath` does."""

from fuseir.diagnostics import Diagnostic, warning
from fuseir.emit.formats import Request
from fuseir.ir import Axis, Const, Domains, Fusion, Scalar, Tensor, dtypes
from fuseir.ir.graph import tensors
from fuseir.ops.printer import Printer


class _DumpPrinter(Printer):
    """Prints what a dump has around its statements."""

    def listed(self, value: Tensor | Scalar) -> str:
        return f"  {self.value(value)}" + ("" if self.style.typed else f", {dtypes.printed(value.dtype)}")

    def domains(self, tensor: Tensor, block: Domains) -> list[str]:
        def domain(name: str, axes: tuple[Axis, ...] | None) -> list[str]:
            return [] if axes is None else [f"  {name} domain: ({', '.join(map(self.value, axes))})"]

        flags = " ".join({True: "t", False: "f", None: "n"}[flag] for flag in block.contiguity or ())
        return [
            self.tensor(tensor),
            *domain("root", block.root),
            *domain("logical", block.logical),
            *domain("allocation", block.allocation),
            *([] if block.contiguity is None else [f"  contiguity: {flags}"]),
            *(
                "    " + transform.template.replace("@", "%s") % tuple(map(self.value, transform.parts))
                for transform in block.transforms
            ),
            *domain("loop", block.loop),
        ]

    def segments(self, fusion: Fusion) -> list[str]:
        ids = {op.out.name: at for at, op in enumerate(fusion.ops)}
        members = [[ids[name] for name in segment.ops if name in ids] for segment in fusion.segments]
        names = [
            f"{segment.scheduler or 'g'}{{{', '.join(map(str, own))}}}"
            for segment, own in zip(fusion.segments, members, strict=True)
        ]
        passed = {value.name: value for segment in fusion.segments for value in segment.outputs}
        lines = ["Segmented_Fusion Dump: -- fusion segments:", "Segmented_Fusion{ ", "groups: "]
        lines += [*(f"  {name}" for name in names), "edges: "]
        for edge in fusion.edges:
            value = self.value(passed.get(edge.value, edge.value))
            lines.append(f"  e{{ {names[edge.producer]} -> {names[edge.consumer]}({value}) }}")
        lines += ["", "group details:"]
        for segment, own in zip(fusion.segments, members, strict=True):
            lines += [f"g{{({segment.scheduler})" if segment.scheduler else "g{", f"group id: {segment.id}"]
            for header, values in (("inputs:", segment.inputs), ("outputs:", segment.outputs)):
                lines += [header, *(f"  {self.value(value)} {dtypes.printed(value.dtype)}" for value in values)]
            lines += ["", "", *(f"{self.op(fusion.ops[at])}\n({at})" for at in own), "}", ""]
        return [*lines, "} //Segmented_Fusion"]


def emit_text(fusion: Fusion) -> str:
    printer = _DumpPrinter(fusion.style)
    lines = ["Inputs:", *map(printer.listed, fusion.inputs), "Outputs:"]
    lines += [*(printer.listed(output.value) for output in fusion.outputs), ""]
    body = "%kernel" if fusion.domains else "%kernel_math"
    lines += [body + " {", *map(printer.op, fusion.ops)]
    if fusion.domains:
        lines += ["", "TransformPrinter : "]
        for value in tensors(fusion):
            if value.name in fusion.domains:
                lines += printer.domains(value, fusion.domains[value.name])
    lines.append(f"}} // {body}" if fusion.style.typed else "}")
    if fusion.segments:
        lines = [
            "Segmented_Fusion Dump: -- Re-written complete fusion:{",
            *lines,
            "} // {Re-written complete fusion}",
            "",
        ]
        lines += printer.segments(fusion)
    return "\n".join(lines) + "\n"


def losses(fusion: Fusion) -> list[Diagnostic]:
    """What the IR knows and nvFuser's text has no way to say."""
    flags = [(f"--alias {value.name}={into}", "in-place updates") for value, into, _ in fusion.outputs if into]
    for op in fusion.ops:
        fill = op.args.get("fill") if op.kind == "pad" and not op.assumed else None
        text = repr(fill.value) if isinstance(fill, Const) else Printer().value(fill)
        if fill is not None and text not in ("0", "0.0", "0j", "False"):
            flags.append((f"--fill {op.out.name}={text}", "fill values"))
    return [
        warning("not-printed", f"the text does not show {what}; when you read it back, add {flag}")
        for flag, what in flags
    ]


def write(fusion: Fusion, request: Request) -> str:
    request.say(losses(fusion))
    return emit_text(fusion)
