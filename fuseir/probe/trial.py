"""Makes the jobs that try one fusion under any release, in that release's spelling."""

from collections.abc import Sequence
from typing import Any

from fuseir.analysis.reference.inputs import saved
from fuseir.analysis.sizes import Sized
from fuseir.emit.script import emit_script
from fuseir.emit.targets import in_each_target, targets_for
from fuseir.probe.job import Job
from fuseir.probe.perform import expected
from fuseir.releases.release import Release


class Trial:
    """One fusion to try, on the user's own `tensors` if given. `api` insists on one API in releases that have it."""

    def __init__(self, given: Sized, api: str | None = None, tensors: Sequence[Any] | None = None) -> None:
        self.given, self.fusion, self.api = given, given.fusion, api
        self._inputs = saved(list(tensors)) if tensors else None

    def require_reference(self) -> None:
        """Raise FuseirError if torch can't evaluate the fusion."""
        expected(self.fusion, self._inputs)

    def job(self, blank: Job, release: Release, compare: bool = False) -> Job:
        """Fill in a job with a script for each API worth trying. To `compare` with torch needs a device with values."""
        has_values = blank.device.has_values
        scripts = in_each_target(
            targets_for(self.fusion, self.api, release),
            lambda target: (target.api, emit_script(self.given, target, empty=not has_values)),
        )
        inputs, reference = self._inputs if has_values else None, self.fusion if compare else None
        return blank._replace(scripts=tuple(scripts), inputs=inputs, reference=reference)
