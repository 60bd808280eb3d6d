"""What `explain` costs, as a ratio to `run --on compile` on the same healthy fusion.

    python benchmarks/explain_cost.py [--nvfuser RELEASE] [--repeats N] [FILE...]

The whole commands take turns, and each figure is the least of their wall times.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMANDS = ("run", "explain", "explain --cuts")


def seconds(command: str, file: Path, release: str) -> float:
    words = [sys.executable, "-m", "fuseir", *command.split(), file.absolute(), "--on", "compile", "--nvfuser", release]
    started = time.perf_counter()
    subprocess.run(words, cwd=ROOT, capture_output=True, check=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = ("layer_norm", "cat_norm", "two_reductions", "rotate_half")
    parser.add_argument("files", nargs="*", type=Path, default=[ROOT / f"corpora/{name}.py" for name in names])
    parser.add_argument("--nvfuser", default="latest")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for file in options.files:
        rounds = [[seconds(command, file, options.nvfuser) for command in COMMANDS] for _ in range(options.repeats)]
        baseline, *times = map(min, zip(*rounds, strict=True))
        ratios = (
            f"{name} {taken:.1f} s, {taken / baseline:.2f}x" for name, taken in zip(COMMANDS[1:], times, strict=True)
        )
        print(f"{file.name}: run {baseline:.1f} s; {'; '.join(ratios)}", flush=True)


if __name__ == "__main__":
    main()
