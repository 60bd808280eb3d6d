"""Hands a change over to `git bisect run`: the line that starts it, and the verdict on each build that it makes."""

import os
import shlex
from collections.abc import Iterator
from typing import Literal

from fuseir.diagnostics import FuseirError
from fuseir.probe.job import nvfuser_settings
from fuseir.probe.outcome import Outcome
from fuseir.records import Boundary, Probed
from fuseir.releases.clone import Clone
from fuseir.workflows.bisect.behaviour import Behaviour, Question
from fuseir.workflows.options import Probing, Selection

Verdict = Literal["old", "new", "skip"]
EXIT_STATUS: dict[Verdict, int] = {"old": 0, "new": 1, "skip": 125}
# No other file is likely to have these names, and be tested by mistake.
_SAVED_FUSION, _SAVED_INPUTS = "fusion-to-bisect.py", "inputs-to-bisect.pt"

# setup.py moved to python/ in April 2025.
_BUILD = "[ -f python/setup.py ] && cd python; python -m pip install --no-build-isolation -e ."
# git would take the status of a traceback or of bad usage for a verdict, so the verdict is read as a word.
_STEP = f"""
  git submodule update --init --recursive || exit 125
  sh -c "${{FUSEIR_BUILD:-{_BUILD}}}" || exit 125
  case $("$@" --versions "$(command -v python)" --source "$PWD") in
    {" ".join(f"{word}) exit {status};;" for word, status in EXIT_STATUS.items())} *) exit 255;;
  esac"""


def _is_by_signature(question: Question) -> bool:
    return question.regress == "error" and question.pattern is None and not question.by_exit_code


def _state(probed: Probed, question: Question) -> str:
    """How `--old` and `--new` name what a release does."""
    if isinstance(probed.result, str) and probed.result != "ok":
        return probed.detail if _is_by_signature(question) else "bad"
    return str(probed.result)


def require_states(question: Question, old: str, new: str) -> None:
    """Refuse words that no build could answer to, since every commit would then be skipped."""
    if question.regress in ("segments", "slower"):
        try:
            fits = float(old) > 0 and float(new) > 0 and float(old) != float(new)
        except ValueError:
            fits = False
        wanted = "two numbers"
    elif _is_by_signature(question):
        fits, wanted = bool(old and new) and old != new, "`ok` or signatures"
    else:
        fits, wanted = {old, new} == {"ok", "bad"}, "`ok` and `bad`"
    if not fits:
        raise FuseirError("bad-usage", f"here --old and --new must be {wanted} that differ, not {old!r} and {new!r}")


def verdict(question: Question, outcome: Outcome, behaviour: Behaviour, old: str, new: str) -> Verdict:
    """Which side of a change a build is on. One that fails in a third way is on neither."""
    if _is_by_signature(question) and outcome.failed:
        is_old, is_new = outcome.fails_like(old), outcome.fails_like(new)
        return "skip" if is_old == is_new else "old" if is_old else "new"
    if behaviour.state is None:
        return "skip"
    if isinstance(behaviour.value, str):
        state = "ok" if behaviour.value == "ok" else "bad"
        return "old" if state == old else "new" if state == new else "skip"
    # Segments may change in several steps, of which the first is found. A time is noisy, so it must come halfway.
    way = (behaviour.value - float(old)) / (float(new) - float(old))
    return "new" if way > (0.5 if question.regress == "slower" else 0) else "old"


def _is_in_a_file(selection: Selection) -> bool:
    """Whether another process can read the fusion. It can't read a pipe again."""
    return selection.content is None and selection.file != "-" and os.path.isfile(selection.file)


def unsaved(selection: Selection) -> str:
    """What the line needs and is in no file, with the names that it gives those. Empty if there is none."""
    wanted = [] if _is_in_a_file(selection) else [f"the fusion as {os.path.abspath(_SAVED_FUSION)}"]
    wanted += [] if selection.tensors is None else [f"the inputs as {os.path.abspath(_SAVED_INPUTS)}"]
    return " and ".join(wanted)


def _options(selection: Selection, probing: Probing, question: Question, command: str | None) -> Iterator[str]:
    """The words that make fuseir probe as it did in the bisection."""
    if _is_in_a_file(selection):
        yield os.path.join(".", selection.file) if selection.file.startswith("-") else selection.file
    elif command is None:
        yield _SAVED_FUSION
    usual, executing = Probing(), selection.executing
    given = {
        "on": probing.on,
        "regress": question.regress if question.regress != "error" else None,
        "match": question.pattern and question.pattern.pattern,
        "command": command,
        "sanitize": probing.sanitize,
        "api": probing.api,
        "gpu": probing.gpu,
        "timeout": probing.timeout if probing.timeout != usual.timeout else None,
        "memory": probing.memory if probing.memory != usual.memory else None,
        "fusion": selection.fusion,
        "segment": selection.segment,
        "inputs": selection.inputs if selection.tensors is None else _SAVED_INPUTS,
        "shape": selection.shapes,
        "fill": selection.fills,
        "permute": selection.permutations,
        "alias": selection.aliases,
        **{name.replace("_", "-"): value for name, value in executing._asdict().items()},
    }
    for name, value in given.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is not None and item is not False:
                yield from [f"--{name}"] if item is True else [f"--{name}", str(item)]


def git_bisect_line(
    change: Boundary, clone: Clone, selection: Selection, probing: Probing, question: Question, command: str | None
) -> str:
    """Shell that builds and tests commits until it has the one. Both sides of the change must name their commits."""
    old, new = _state(change.before, question), _state(change.after, question)
    terms = ("good", "bad") if old == "ok" else ("broken", "fixed") if new == "ok" else ("before", "after")
    start = [f"--term-old={terms[0]}", f"--term-new={terms[1]}", f"{change.after.commit}", f"{change.before.commit}"]
    setting = ["env", "-C", os.getcwd(), *(f"{name}={value}" for name, value in nvfuser_settings().items())]
    step = ["fuseir", "bisect", *_options(selection, probing, question, command), "--old", old, "--new", new]
    place = shlex.quote(str(clone.path))
    enter = f"git clone {place} Fuser && cd Fuser" if clone.is_bare else f"cd {place}"
    return (
        f"{enter} &&\ngit bisect start {shlex.join(start)} -- &&\n"
        f"git bisect run sh -c '{_STEP}' sh \\\n  {shlex.join(setting)} {shlex.join(step)}"
    )
