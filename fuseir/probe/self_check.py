"""Proves, once for each release, that a device which only stands in for a GPU really runs that release's kernels."""

from pathlib import Path

from fuseir.probe.journal import digest
from fuseir.probe.runner import Runner
from fuseir.releases.cache import cache_root, changing_cache, locked

_SCRIPT = Path(__file__).with_name("child") / "known_answers.py"
_SECONDS = 300
"""It is not held to the user's limit, which is for their fusion."""


def failed_self_check(runner: Runner) -> str | None:
    """Why no verdict of this runner counts, or None. Only a pass is kept: the cause of a failure may go away."""
    release, device = runner.release, runner.device
    subject = device.checked_as(release)
    if subject is None:
        return None
    if not release.apis:
        return f"the {device} must know which nvFuser it runs: name it with --nvfuser"
    script = _SCRIPT.read_text(encoding="utf-8")
    if release.api() == "direct":
        script = script.replace("import nvfuser\n", "import nvfuser_direct as nvfuser\n")
    key = digest(release.name, release.label, release.stamp, subject, script)
    passed = cache_root() / "self-checks" / key
    if passed.exists():
        return None
    with locked(f"self-check-{key}"):
        if passed.exists():
            return None
        outcome = runner.run(script, seconds=_SECONDS)
        if outcome.kind == "ok":
            with changing_cache():
                passed.parent.mkdir(parents=True, exist_ok=True)
                passed.touch()
            return None
    reason = outcome.message.strip().partition("\n")[0][:400]
    reason = f"{outcome.signature}: {reason}" if outcome.kind == "crash" else reason
    return f"{release.name} fails the self-check of the {device}: {reason}"
