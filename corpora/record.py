"""Records again what real nvFuser releases print for the fusions in this folder. It needs no GPU.

    python corpora/record.py [RELEASE ...]

Releases are installed on demand. Each script's dumps go to dumps/VERSION/NAME.log.
"""

import sys
from contextlib import closing
from pathlib import Path

from fuseir.probe.devices.compile_only import CompileOnly
from fuseir.probe.runner import Runner
from fuseir.releases.install import obtain
from fuseir.releases.spec import choose

HERE = Path(__file__).parent
# The three spellings: no dtype in a tensor's name, a dtype and spaces, and the current one.
RELEASES = ("0.2.6.dev20240709", "0.2.22.dev20241030", "0.2.36.dev20260301")
STAGES = "fusion_ir_concretized,fusion_ir_preseg,segmented_fusion"


def record(spelling: str) -> bool:
    release = obtain(choose(spelling, print), print)
    folder = HERE / "dumps" / release.version
    folder.mkdir(parents=True, exist_ok=True)
    complete = True
    with closing(Runner(release, CompileOnly(nvrtc=False))) as runner:
        for script in sorted(set(HERE.glob("*.py")) - {Path(__file__)}):
            text = script.read_text()
            if "legacy" in release.apis:
                # The runner watches the API that a script names, and these name both.
                text = text.replace("nvfuser_direct", "nvfuser")
            outcome = runner.run(text, env={"NVFUSER_DUMP": STAGES})
            print(f"{release.version} {script.stem}: {outcome.kind} {outcome.signature or ''}")
            if outcome.kind == "ok":
                (folder / f"{script.stem}.log").write_text(outcome.dump)
            complete &= outcome.kind == "ok"
    return complete


if __name__ == "__main__":
    sys.exit(not all([record(spelling) for spelling in sys.argv[1:] or RELEASES]))  # noqa: C419
