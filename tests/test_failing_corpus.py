"""The bugs in corpora/failing, against the tables of its README."""

import re

import pytest
import real
from samples import CORPORA, one

import fuseir

FOLDER = CORPORA / "failing"
ROWS = re.findall(r"^\| `(\w+\.py)` \| (\w+) \| `(.+?)` \|(.*)", (FOLDER / "README.md").read_text(), re.MULTILINE)
BUGS = [pytest.param(*row, id=row[0]) for row in ROWS]


def outcome_of(name):
    if real.value_releases()[-1].version != "0.2.36":
        pytest.skip("these are the bugs of 0.2.36")
    return real.attempt(real.value_runner(), one((FOLDER / name).read_text()), compare=True)


def test_each_script_is_listed_and_small():
    assert {row[0] for row in ROWS} == {path.name for path in FOLDER.glob("*.py")} - {
        "scaled_cat.py",
        "upsample_cat.py",
    }
    assert all((FOLDER / name).read_text().count("fd.ops.") <= 8 for name, *_ in ROWS)


def test_check_warns_of_each_wrong_result_with_a_code_of_its_own():
    codes = {name: code for name, outcome, code, _ in ROWS if outcome == "mismatch"}
    assert len(set(codes.values())) == len(codes) > 0
    for name, code in codes.items():
        assert code in {found.code for found in fuseir.check(one((FOLDER / name).read_text()), nvfuser="0.2.36")}


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "kind", "place", "remark"), BUGS)
def test_it_fails_as_listed(name, kind, place, remark):
    if "only on a GPU" in remark:
        real.require_gpu("the CPU device shows no fault of the assembler, and a sort needs CUDA's headers")
    outcome = outcome_of(name)
    if name == "wrong_lost_negation.py" and not re.search("H[12]00", outcome.device):
        pytest.skip("the fault is in the code for Hopper")
    assert outcome.kind == kind and (kind == "mismatch" or outcome.signature.startswith(place))
