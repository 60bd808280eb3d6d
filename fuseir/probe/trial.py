"""Makes the jobs that try one fusion under any release, in that release's spelling."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from fuseir.analysis.reference.inputs import saved
from fuseir.analysis.replay import Replay, caveats, expected_types, gpus_of, on_default_gpu, replays
from fuseir.analysis.sizes import Sized
from fuseir.analysis.validate import Valid
from fuseir.diagnostics import Diagnostic, note, warning
from fuseir.emit.executions import omissions, settings_for
from fuseir.emit.script import emit_script, require_replayable
from fuseir.emit.targets import in_each_target, targets_for
from fuseir.ops.target import Target
from fuseir.probe.devices.device import Device
from fuseir.probe.job import Job
from fuseir.probe.perform import expected
from fuseir.releases.release import Release


def departures(calls: Sequence[Replay], target: Target, device: Device) -> Iterator[Diagnostic]:
    """How the probes of these calls differ from the script that was filed, and which calls go unchecked."""
    yield from caveats(calls)
    yield from omissions(calls, target, sets_variables=True)
    if named := next(((number, call.line) for call, *_ in calls for number in gpus_of(call) if number), None):
        message = f"where there is no cuda:{named[0]}, as on the compile-only device, cuda:0 stands in for it"
        yield note("other-device", message, named[1])
    profiled = next((call for call, *_ in calls if dict(call.options).get("profile")), None)
    if profiled and target.api == "legacy" and not device.is_hardware:
        yield warning("options-dropped", f"`profile` is left out, since the {device} has no times", profiled.line)


class Trial:
    """One fusion to try, on the user's own `tensors` if given. `api` insists on one API in releases that have it.

    `say` hears, once each, of what a job does not keep of the script's calls.
    """

    def __init__(
        self,
        given: Sized,
        api: str | None = None,
        tensors: Sequence[Any] | None = None,
        say: Callable[[Sequence[Diagnostic]], None] = lambda found: None,
    ) -> None:
        if not any(any(gpus_of(call)) for call in given.fusion.executions):
            # Naming the first GPU changes nothing, so it is not to change a job's key.
            given = given._replace(fusion=Valid(*on_default_gpu(given.fusion)))
        self.given, self.fusion, self.api = given, given.fusion, api
        self.calls, self.tensors = replays(given), tensors
        self._inputs = saved(list(tensors)) if tensors else None
        self._say = say
        self._said: set[Diagnostic] = set()

    def require_reference(self, seconds: float | None = None) -> None:
        """Raise FuseirError if torch can't evaluate the fusion, or not in so many `seconds`."""
        expected(self.fusion, self._inputs, seconds)

    def job(self, blank: Job, release: Release, compare: bool = False) -> Job:
        """Fill in a job with a script for each API worth trying. To `compare` with torch needs a device with values."""
        has_values = blank.device.has_values

        def write(target: Target) -> tuple[Target, str]:
            require_replayable(self.given, self.calls, target)
            return target, emit_script(self.given, target, empty=not has_values, calls=self.calls)

        written = in_each_target(targets_for(self.fusion, self.api, release), write)
        first = written[0][0]
        self._tell(departures(self.calls, first, blank.device))
        scripts = tuple((target.api, script) for target, script in written)
        inputs, reference = self._inputs if has_values else None, self.fusion if compare else None
        job = blank.with_options(settings_for(self.calls, first))
        return job._replace(scripts=scripts, inputs=inputs, reference=reference, types=expected_types(self.calls))

    def _tell(self, found: Iterable[Diagnostic]) -> None:
        new = [one for one in found if one not in self._said]
        self._said.update(new)
        self._say(new)
