"""Records again what real nvFuser releases print for the fusions in this folder. It needs no GPU.

    python corpora/record.py [RELEASE ...]

Releases are installed on demand. Each script's dumps go to dumps/VERSION/NAME.log, and a few logs of passes to
passes/VERSION/NAME.log.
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
PASSES = {
    "0.2.6": ("split_heads.py",),
    "0.2.22": ("cat_relu.py",),
    "0.2.36": ("split_heads.py", "failing/upsample_cat.py"),
}


def record(spelling: str) -> bool:
    release = obtain(choose(spelling, print), print)
    scripts = sorted(set(HERE.glob("*.py")) - {Path(__file__)})
    wanted = [(script, "dumps", STAGES) for script in scripts]
    wanted += [(HERE / name, "passes", "pre_segmenter_logging") for name in PASSES.get(release.version, ())]
    complete = True
    with closing(Runner(release, CompileOnly(nvrtc=False))) as runner:
        for script, kind, dumps in wanted:
            text = script.read_text()
            if "legacy" in release.apis:
                # The runner watches the API that a script names, and these name both.
                text = text.replace("nvfuser_direct", "nvfuser")
            outcome = runner.run(text, env={"NVFUSER_DUMP": dumps})
            print(f"{release.version} {script.stem}: {outcome.kind} {outcome.signature or ''}")
            if outcome.kind == "ok":
                (folder := HERE / kind / release.version).mkdir(parents=True, exist_ok=True)
                (folder / f"{script.stem}.log").write_text(outcome.dump)
            complete &= outcome.kind == "ok"
    return complete


if __name__ == "__main__":
    sys.exit(not all([record(spelling) for spelling in sys.argv[1:] or RELEASES]))  # noqa: C419
