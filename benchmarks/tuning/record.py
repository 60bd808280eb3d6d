"""Records the fusions of block.py again, into block_fusions/. It needs no GPU.

    pip install --target FOLDER --python-version 3.10 --only-binary :all: --no-deps \
        lightning-thunder==0.2.6 looseversion lightning-utilities optree opt_einsum dill
    PYTHONPATH=FOLDER python -m benchmarks.tuning.record

The version of Python is that of the release, as `fuseir releases list` shows it.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import fuseir

HERE = Path(__file__).parent
FOLDER = HERE / "block_fusions"
RELEASE = "0.2.35.dev20260215"
"""Thunder 0.2.6 imports both of nvFuser's APIs, and this is the last release that has both."""
FORWARD = ("norm", "rotary_q", "rotary_k", "add_norm", "swiglu", "add")
BACKWARD = ("squeeze", "swiglu_up", "swiglu_gate", "mlp_norm", "shared_heads", "rotary_k", "rotary_q", "attention_norm")
NAMES = (*(f"forward_{name}" for name in FORWARD), *(f"backward_{name}" for name in BACKWARD))
"""What each fusion computes, in the order in which Thunder runs them."""


def save(capture: Path) -> None:
    fusions = fuseir.read_all(capture)
    if len(fusions) != len(NAMES):
        sys.exit(f"Thunder made {len(fusions)} fusions, and there are names for {len(NAMES)}")
    for name, fusion in zip(NAMES, fusions, strict=True):
        (FOLDER / f"{name}.py").write_text(fuseir.emit(fusion, api="direct"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "block.json")
        dump = ["dump", "--on", "compile", "--nvfuser", RELEASE, "-o", str(capture)]
        subprocess.run([sys.executable, "-m", "fuseir", *dump, "--", "python", str(HERE / "block.py")], check=True)
        save(capture)


if __name__ == "__main__":
    main()
