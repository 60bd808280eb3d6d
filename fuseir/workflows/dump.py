"""The release and the device that `dump` runs a program with."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fuseir.diagnostics import FuseirError, note, warning
from fuseir.probe.devices.device import environment
from fuseir.probe.service import Probes
from fuseir.releases.release import require_linux
from fuseir.words import listing
from fuseir.workflows.options import Listener, Probing, open_release
from fuseir.workflows.placement import device_of, is_cpu, with_values


@contextlib.contextmanager
def surroundings(probing: Probing, listener: Listener) -> Iterator[dict[str, str]]:
    """Spans a program's run, and gives its variables. With no option given, they are the user's own."""
    if probing == Probing():
        yield dict(os.environ)
        return
    require_linux()
    device = device_of(probing := with_values(probing, "the program needs values", listener))
    device.require()
    release = open_release(probing.nvfuser, listener)
    if is_cpu(device):
        with Probes(notify=listener.notify) as probes:
            if why := probes.refusal(probes.job(release, device, probing.limits())):
                raise FuseirError("unavailable", why)
    variables = environment(release, device)
    if device.is_hardware:
        yield variables
        return
    with tempfile.TemporaryDirectory(prefix="fuseir-", ignore_cleanup_errors=True) as folder:
        # Older releases save their kernels there, and a later run on a real GPU must not find these.
        variables["TMPDIR"] = tempfile.mkdtemp(dir=folder)
        if not is_cpu(device):
            yield variables
            return
        unmodelled = Path(folder, "unmodelled")
        yield {**variables, "FUSEIR_UNMODELLED": str(unmodelled)}
        message = f"the program ran on {device}, with nvFuser {release.name}; any time that it measured is not a GPU's"
        listener.tell(note("ran-on", message))
        if refused := unmodelled.exists() and list(dict.fromkeys(unmodelled.read_text(errors="replace").splitlines())):
            message = (
                f"the CPU device does not model {listing(refused, 4)}, so a failure or a wrong value may be its own"
            )
            listener.tell(warning("not-modelled", message))
