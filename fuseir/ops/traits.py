"""What checks and rewrites ask about an op, in place of its name."""

from enum import Enum, auto


class Trait(Enum):
    """A property of an op, which its spec lists and `has_trait` asks for."""

    # What it computes.
    POINTWISE = auto()
    """Each element of its output depends only on the same element of each operand."""
    ARITHMETIC = auto()
    """It is pointwise and computes something, as a copy does not."""
    COPIES = auto()
    """Its output is its operand, element for element, and it asks nothing of the segmenter."""
    CASTS = auto()
    """It converts each element to the nearest value of another dtype."""
    SHIFTS = auto()
    """It has no defined result where its second operand is negative."""
    REDUCES = auto()
    RANDOM = auto()
    HAS_EFFECT = auto()
    """It does more than compute its outputs, so running it on more elements would show."""

    # What it does to axes.
    PLAIN_AXES = auto()
    """It makes its output's axes with no transform, so none of them has an `rf` flag."""
    RESIZES = auto()
    """It makes axes longer or shorter in place, and flags those."""
    RESHAPES = auto()
    """It splits and merges axes."""
    ADDS_AXES = auto()
    """It inserts broadcast axes."""
    EXPANDS = auto()
    """It gives a broadcast axis a size."""
    FIXED_RANK = auto()
    """Its tensors cannot lose an axis."""

    # How nvFuser runs it.
    VIEW = auto()
    """It moves no data: nvFuser may hand back the storage of its operand."""
    LOAD_STORE = auto()
    """It may be printed as the instruction that moves its data, such as `CpAsync`."""
    KEEPS_ORDER = auto()
    """It is not pointwise, yet the thread that reads an element also writes it."""
    READS_ONCE = auto()
    """It reads out of place, but no two threads read the same element."""
    ALWAYS_FUSED = auto()
    """It is not pointwise, yet by itself it never makes nvFuser cut a fusion."""
    RECOMPUTED = auto()
    """On an input, it is done again in each kernel that uses its result."""
    ENDS_SEGMENT = auto()
    """It is a request for a kernel boundary."""
    OWN_KERNEL = auto()
    """nvFuser fuses it with nothing."""
    RUN_BY_TORCH = auto()
    """nvFuser may hand it to torch, which allocates the result."""

    # What it makes of the sign of a zero, and of a NaN.
    READS_BITS = auto()
    """Its result shows the sign of a zero, and the sign or payload of a NaN."""
    READS_SIGN = auto()
    """Its result shows the sign of a zero in any operand."""
    IGNORES_SIGN = auto()
    """It gives the same for both zeros."""
