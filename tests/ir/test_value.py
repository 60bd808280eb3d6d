"""A Fusion is a value."""

import copy
import pickle

import pytest
from large_fusions import large_fusion
from samples import CORPORA

import fuseir
from fuseir.analysis import validate as validation
from fuseir.analysis.validate import Valid, validate
from fuseir.ir import ONE, Expr, Op, Scalar

FILES = sorted(path for path in CORPORA.rglob("*") if path.suffix in (".py", ".log") and path.name != "record.py")
NAN = """
with FusionDefinition() as fd:
    x = fd.define_tensor([2], [True])
    fd.add_output(fd.ops.add(fd.ops.mul(x, fd.define_scalar(None, DataType.Double)), fd.define_scalar(float("nan"))))
fd.execute([torch.tensor([1.0, float("nan")], device="cuda"), float("nan")])
"""


def copies(fusion):
    pickled = [pickle.loads(pickle.dumps(fusion, protocol)) for protocol in (0, pickle.HIGHEST_PROTOCOL)]
    return [copy.copy(fusion), copy.deepcopy(fusion), *pickled]


@pytest.mark.filterwarnings("ignore::fuseir.FuseirWarning")
@pytest.mark.parametrize("source", [*FILES, NAN], ids=lambda source: "/".join(getattr(source, "parts", ["nan"])[-2:]))
def test_it_compares_hashes_copies_and_pickles(source):
    for fusion, again in zip(fuseir.read_all(source), fuseir.read_all(source), strict=True):
        others = [again, *copies(fusion)]
        assert all(other == fusion and not other != fusion for other in others)  # noqa: SIM202
        assert len({fusion, *others}) == 1
        assert fuseir.emit(others[-1], format="json") == fuseir.emit(fusion, format="json")
        assert not fusion.ops or fusion != fusion._replace(ops=fusion.ops[1:])


def test_the_repr_is_one_short_line():
    assert repr(fuseir.read(CORPORA / "cat_relu.py")).startswith("<Fusion script (T0, T1) -> (T5), ")
    assert len(repr(large_fusion("wide", 3000))) < 200


def test_a_deeply_nested_size_pickles():
    size = Scalar("i0", "index")
    for _ in range(3000):
        size = Expr("add", (size, ONE), "index")
    fusion = fuseir.Fusion((), (), (Op("set", (Scalar("i1", "index"),), {"x": size}),))
    assert copies(fusion) == [fusion] * 4


def test_an_edit_loses_the_mark_of_validity():
    valid = validate(fuseir.read(CORPORA / "cat_relu.py"))
    assert validate(valid) is valid
    broken = valid._replace(ops=valid.ops[1:])
    assert not isinstance(broken, Valid)
    with pytest.raises(fuseir.FuseirError, match="nothing defines it"):
        fuseir.emit(broken)


@pytest.mark.parametrize("use", [fuseir.emit, fuseir.evaluate, fuseir.run])
def test_it_is_validated_once(use, monkeypatch):
    fusion, seen = fuseir.read(CORPORA / "dumps/0.2.36/cat_relu.log"), []
    monkeypatch.setattr(validation, "scheduling_of", seen.append)
    use(fusion)
    assert len(seen) == 1
