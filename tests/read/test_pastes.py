"""Text as people paste and save it gives the result of the clean text."""

import gzip
import io
import lzma
import re
from itertools import zip_longest

import pytest
from samples import CORPORA, one

from fuseir.analysis.sizes import sized
from fuseir.emit.script import emit_script
from fuseir.emit.text import emit_text
from fuseir.read import iter_fusions, read_text

LOGS = [
    CORPORA / "dumps" / name for name in ("0.2.36/two_reductions.log", "0.2.6/layer_norm.log", "0.2.22/cat_sum.log")
]
MATH = emit_text(read_text((CORPORA / "dumps/0.2.36/cat_norm.log").read_text())[0])


def each_line(prefix):
    return lambda text: "".join(prefix.format(n=n, m=n % 60) + line for n, line in enumerate(text.splitlines(True)))


ANY_TEXT = {
    "fence": lambda text: f"It fails here:\n\n```python\n{text}```\n\nAny ideas? It's urgent.\n",
    "nested fences": lambda text: f"````md\n```\n{text}```\n````\n",
    "unclosed fence": lambda text: f"<details>\n\n```\n{text}",
    "CI time": each_line("2025-03-01T10:11:{m:02}.{n:07}Z "),
    "logger": each_line("[2025-03-01 10:11:{m:02},123] INFO trainer.py:{n}: "),
    "glog": each_line("I0301 10:11:{m:02}.123456 4242 run.cc:17] "),
    "gtest": lambda text: f"[ RUN      ] NVFuserTest.Cat\n{text}[       OK ] NVFuserTest.Cat (12 ms)\n",
    "ctest": each_line("7: "),
    "mpirun": each_line("[1,0]<stdout>:"),
    "torchrun": each_line("[rank0]: "),
    "compose": each_line("trainer-1  | "),
    "pytest": each_line("E       "),
    "line numbers": each_line("{n:6}\t"),
    "quote": each_line("> "),
    "nested quote": each_line("> > "),
    "added in a diff": lambda text: "@@ -0,0 +1,9 @@\n" + each_line("+")(text),
    "removed in a diff": each_line("-"),
    "colour": lambda text: re.sub(r"(?m)^(.*)$", "\x1b[0;32m\\1\x1b[0m", text),
    "indented": each_line("    "),
    "tab": each_line("\t"),
    "no final newline": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "no blank lines": lambda text: re.sub(r"\n+", "\n", text),
    "non-breaking spaces": lambda text: text.replace("  ", "\xa0 "),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no BOM": lambda text: text.encode("utf-16-be"),
    "Latin-1 noise": lambda text: "# d\xe9but\n".encode("latin-1") + text.encode(),
    "gzip": lambda text: gzip.compress(text[:200].encode()) + gzip.compress(text[200:].encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}
DUMPS_ONLY = {
    "no indentation": lambda text: re.sub(r"(?m)^ +", "", text),
    "double spacing": lambda text: text.replace("\n", "\n\n"),
    "gdb": lambda text: "(gdb) p fusion->printMath(0)\n" + text.replace("Inputs:", "(gdb) Inputs:") + "$1 = void\n",
    "logger on the first line": lambda text: text.replace("Inputs:", "INFO:nvfuser:Inputs:"),
    "doubled headers": lambda text: re.sub(
        r"(?m)^(Inputs:|Outputs:|%kernel.*\{|.*complete fusion:\{)\n", r"\1\n\1\n", text
    ),
    "another program's Inputs": lambda text: "Inputs:\n  batch: 32\n" + text,
    "a warning in the middle": lambda text: re.sub(r"(%kernel.*\{\n)", r"\1UserWarning: this is slow\n", text),
    "prose between": lambda text: text.replace(
        "Segmented_Fusion Dump: -- Re", "```\nAnd then, with T3 moved:\n```\nSegmented_Fusion Dump: -- Re"
    ),
    "no closing braces": lambda text: re.sub(r"(?m)^\} ?//.*\n", "", text),
}


def read_changed(change, text):
    data = change(text)
    return list(iter_fusions(io.BytesIO(data if isinstance(data, bytes) else data.encode())))


def essence(fusions):
    assert [found for fusion in fusions for found in fusion.diagnostics if found.severity != "note"] == []
    return [(fusion.stage, emit_text(fusion)) for fusion in fusions]


@pytest.mark.parametrize("path", LOGS, ids=lambda path: path.parent.name)
@pytest.mark.parametrize("how", [*ANY_TEXT, *DUMPS_ONLY])
def test_log(how, path):
    text = path.read_text()
    assert essence(read_changed({**ANY_TEXT, **DUMPS_ONLY}[how], text)) == essence(read_text(text))


@pytest.mark.parametrize("name", ["layer_norm", "split_heads"])
@pytest.mark.parametrize("how", ANY_TEXT)
def test_script(how, name):
    text = (CORPORA / f"{name}.py").read_text()
    (pasted,) = read_changed(ANY_TEXT[how], text)
    assert emit_script(sized(pasted)) == emit_script(sized(one(text)))


def test_ranks_that_write_in_turn():
    texts = [path.read_text() for path in LOGS[:2]]
    tagged = [each_line(f"[rank{rank}]: ")(text).splitlines(True) for rank, text in enumerate(texts)]
    mixed = "".join(line for pair in zip_longest(*tagged, fillvalue="") for line in pair)
    assert sorted(essence(read_text(mixed))) == sorted(essence(read_text("".join(texts))))


def test_a_diff_gives_the_later_side_and_says_so():
    lines = [
        f"-{line.replace('tanhf', 'expf')}+{line}" if "tanhf" in line else f" {line}" for line in MATH.splitlines(True)
    ]
    fusion = one("".join(lines))
    assert (emit_text(fusion), [found.code for found in fusion.diagnostics]) == (MATH, ["diff"])


@pytest.mark.parametrize("wrap", [str, ANY_TEXT["fence"], ANY_TEXT["CI time"], ANY_TEXT["quote"]])
def test_statements_with_no_header(wrap):
    fusion = one(wrap(MATH.partition("%kernel_math {\n")[2].rpartition("}")[0]))
    assert emit_text(fusion) == MATH
    assert {found.code for found in fusion.diagnostics} == {"inferred-boundary"}


def test_old_statements_with_no_header_get_dtypes_from_their_casts():
    fusion = one("T1_l[ iS1{i0} ]\n = __half2float(T0_g[ iS0{i0} ]);\nT2_g[ iS2{i0} ]\n = -T1_l[ iS1{i0} ];\n")
    assert [value.dtype for value in (*fusion.inputs, fusion.outputs[0].value)] == ["float16", "float32"]
    guessed = one("T2_g[ iS2{i0} ]\n = -T1_l[ iS1{i0} ];\n")
    assert "assumed-dtype" in [found.code for found in guessed.diagnostics]


@pytest.mark.parametrize("path", LOGS, ids=lambda path: path.parent.name)
def test_lone_segments(fuseir, path):
    groups = re.findall(r"(?ms)^g\{\(.*?^\}\n", path.read_text())
    whole = read_text(path.read_text())[-1]
    assert groups
    for group, segment in zip(groups, whole.segments, strict=True):
        fusion = one(f"This one fails:\n{group}Why?\n")
        assert [output.value.name for output in fusion.outputs] == [value.name for value in segment.outputs]
        assert fuseir("run", stdin=group).code == 0
