"""Runs one case in real nvFuser or through the user's command, and journals the outcome."""

from __future__ import annotations

import contextlib
import platform
import shlex
import tempfile
import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.files import write_atomically
from fuseir.probe.classify import SKIP_CODE, lacks_api
from fuseir.probe.journal import Journal, digest, nvfuser_settings
from fuseir.probe.outcome import Outcome
from fuseir.probe.runner import Runner
from fuseir.probe.trial import Trial
from fuseir.workflows.reduce.case import Case
from fuseir.workflows.reduce.values import Values

SCRIPT_VARIABLE = "FUSEIR_SCRIPT"


class Failure(NamedTuple):
    """What every smaller case must do too."""

    signature: str | None
    """None for a command that says yes by exiting with 0."""
    exit_code: int | None = None

    def is_in(self, outcome: Outcome) -> bool:
        if outcome.kind == "unavailable" or outcome.exit_code != self.exit_code:
            return False
        return self.signature is None or outcome.fails_like(self.signature)


@dataclass
class Ledger:
    """The journal, and a count of the probes. `identity` stands for the user's files that outcomes depend on."""

    journal: Journal
    identity: str = ""
    counts: Counter[str] = field(default_factory=Counter)
    """`run`, `resumed` from the journal, and among those the ones that were `unavailable`."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def probes(self) -> int:
        return self.counts["run"] + self.counts["resumed"]

    def enter(self, key: str, outcome: Outcome, how: str) -> Outcome:
        with self.lock:
            self.outcomes[key] = outcome
            self.counts.update([how, *["unavailable"] * (outcome.kind == "unavailable")])
        return outcome


class Prober(NamedTuple):
    """One way to run cases. Threads may share it."""

    runner: Runner
    ledger: Ledger
    command: str | None = None
    compare: bool = False
    """With torch. It needs a GPU, as do `values`."""
    values: Values | None = None
    seconds: float | None = None
    """Replaces the runner's time limit."""

    def outcome(self, case: Case, run: int = 0, env: Mapping[str, str] | None = None, dump: bool = False) -> Outcome:
        """A case is run once for each number of `run`. `dump` keeps what nvFuser printed."""
        runner, ledger = self.runner, self.ledger
        release, host = runner.release, platform.node() if runner.device.kind == "gpu" else None
        setting = (release.name, release.label, release.stamp, runner.device, host, runner.limits, nvfuser_settings())
        way = (ledger.identity, self.command, self.compare, self.seconds, self.values and list(case.examples))
        key = digest(setting, way, case.key, run, env)
        if key in ledger.outcomes:
            return ledger.outcomes[key]
        if entry := ledger.journal.get(key):
            with contextlib.suppress(KeyError, TypeError):
                return ledger.enter(key, replace(Outcome.from_json(entry["outcome"]), dump=entry["dump"]), "resumed")
        outcome = self._run(case, env or {})
        outcome = replace(outcome, dump=outcome.dump if dump else "", stderr="")
        # Other obstacles, such as a full disk, may be gone by the next run.
        if outcome.kind != "unavailable" or outcome.exit_code == SKIP_CODE or lacks_api(outcome):
            ledger.journal.put(key, {"outcome": outcome.to_json(), "dump": outcome.dump})
        return ledger.enter(key, outcome, "run")

    def _run(self, case: Case, env: Mapping[str, str]) -> Outcome:
        if self.command is not None:
            return self._run_command(self.command, case, env)
        if not self.compare and self.values is None:
            return self.runner.run(case.script, env=env, seconds=self.seconds)
        try:
            tensors = self.values.inputs_of(case) if self.values else None
            trial = Trial(case.fusion, case.sizes, case.target.api, tensors)
            if self.compare:
                trial.reference()
        except FuseirError as failure:
            return Outcome("unavailable", message=f"torch gives no reference: {failure.diagnostic.message}")
        return _located(trial.run(self.runner, compare=self.compare, env=env).outcome)

    def _run_command(self, line: str, case: Case, env: Mapping[str, str]) -> Outcome:
        with tempfile.TemporaryDirectory(prefix="fuseir-") as folder:
            path = Path(folder, "candidate.py")
            write_atomically(path, case.script)
            if "{}" not in line and SCRIPT_VARIABLE not in line:
                line = f"{line.rstrip()} {{}}"
            words = ["/bin/sh", "-c", line.replace("{}", shlex.quote(str(path)))]
            return self.runner.run_command(words, env={**env, SCRIPT_VARIABLE: str(path)}, seconds=self.seconds)


def _located(outcome: Outcome) -> Outcome:
    """A lost in-place update must not slide into a rounding difference in some output."""
    if outcome.kind != "mismatch":
        return outcome
    places = {"input": "in an input afterwards", "output": "in an output"}
    place = places.get(outcome.message.partition(" ")[0])
    signature = f"{outcome.signature} {place}" if place else "outputs differ in number"
    return replace(outcome, signature=signature, signatures=(signature,))
