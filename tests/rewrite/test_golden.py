"""Each rule's golden pairs, in golden/NAME/. FUSEIR_UPDATE_GOLDEN=1 writes the expected sides anew.

CASE.before.txt is a dump, or a script whose line `# site: T5` picks a site. A rule must leave each `stays_` CASE.
"""

import os
import re

import pytest
from rules import GOLDEN

from fuseir.analysis.reference.verify import verify
from fuseir.analysis.sizes import sized
from fuseir.emit.script import emit_script
from fuseir.read import read_text
from fuseir.rewrite.driver import RULES, apply_rule


def case_of(path):
    return path.name.removesuffix(".before.txt")


@pytest.mark.parametrize(
    "path", sorted(GOLDEN.glob("*/*.before.txt")), ids=lambda path: f"{path.parent.name}/{case_of(path)}"
)
def test_golden_pair(path):
    source, name = path.read_text(), path.parent.name
    site = re.search(r"^# site: (\w+)$", source, re.M)
    before = read_text(source)[0]
    result = apply_rule(before, f"{name}={site[1]}" if site else name)
    definition = emit_script(sized(result.fusion)).partition("-> None:\n")[2].partition("\n\n")[0]
    text = "".join(f"# {step.rule}: {step.message}\n" for step in result.steps) + definition + "\n"
    expected = path.with_name(f"{case_of(path)}.after.txt")
    if os.environ.get("FUSEIR_UPDATE_GOLDEN"):
        expected.write_text(text)
    assert text == expected.read_text()
    assert (result.fusion is before) == path.name.startswith("stays_")
    assert verify(before, result.fusion, reorders_sums=result.reorders_sums).difference is None


@pytest.mark.parametrize("name", RULES)
def test_a_rule_has_both_kinds_of_pair_and_its_docs(name):
    assert {path.name.startswith("stays_") for path in GOLDEN.glob(f"{name}/*.before.txt")} == {True, False}
    assert f"\n| `{name}` |" in (GOLDEN.parents[2] / "docs/rules.md").read_text()
