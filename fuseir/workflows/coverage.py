"""Gets torch's reference for a fusion, and says which values a comparison with it leaves out."""

from fuseir.analysis.reference.compare import depends_on_chance
from fuseir.diagnostics import FuseirError, note, warning
from fuseir.ir import Fusion
from fuseir.probe.job import Limits
from fuseir.probe.trial import Trial
from fuseir.words import in_prose
from fuseir.workflows.options import Listener


def by_chance(fusion: Fusion) -> list[str]:
    """The names of the outputs whose values torch can't predict."""
    pairs = zip(fusion.outputs, depends_on_chance(fusion), strict=True)
    return list(dict.fromkeys(output.value.name for output, is_random in pairs if is_random))


def say_by_chance(fusion: Fusion, source: str, listener: Listener) -> None:
    if names := by_chance(fusion):
        message = f"the values of {in_prose(names)} depend on chance, so only their shapes and dtypes are compared"
        listener.say([note("random-outputs", message)], source)


def require_reference(trial: Trial, limits: Limits, listener: Listener) -> None:
    """Have torch evaluate the fusion, within the time limit. Raises FuseirError if it can't."""
    with listener.waiting("computing the reference with torch"):
        trial.require_reference(limits.seconds)


def can_compare(trial: Trial, limits: Limits, source: str, listener: Listener) -> bool:
    """Whether torch gives a reference for the fusion. Says what goes unchecked."""
    try:
        require_reference(trial, limits, listener)
    except FuseirError as failure:
        message = f"the results are not compared with torch: {failure.diagnostic.message}"
        listener.say([warning("not-compared", message, failure.diagnostic.line)], source)
        return False
    say_by_chance(trial.fusion, source, listener)
    return True
