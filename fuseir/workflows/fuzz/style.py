"""What one fusion may be made of. Each gets only a few oddities, since one bug would otherwise hide the next."""

from random import Random
from typing import NamedTuple

MOST_ELEMENTS = 1 << 19
_SIZES = {
    "small": (2, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16),
    "alike": (2, 4, 4, 4, 8),
    "ones": (1, 1, 2, 3, 4, 8),
    "odd": (1, 2, 3, 5, 7, 9, 15, 17, 33),
    "vectors": (2, 4, 8, 16, 24, 32, 64, 128),
    "empty": (0, 0, 1, 2, 3, 4, 4, 8),
    # The transpose scheduler, and reductions over several blocks, take only large tensors.
    "large": (2, 3, 64, 96, 128, 257, 384, 512, 1024, 4096),
}
_SIZE_WEIGHTS = (6, 3, 4, 2, 4, 2, 1)
_DTYPES = (
    (("float32",), 12),
    (("float32", "bfloat16"), 2),
    (("float16", "float32", "bfloat16"), 2),
    (("int64", "int32"), 1),
    (("float32", "int64", "bool"), 2),
    (("float64", "float32", "int32"), 1),
    (("complex64", "float32", "complex128"), 0.5),
    (("float32", "float16", "float8_e4m3fn", "float8_e5m2", "bool", "int32"), 0.5),
)


class Style(NamedTuple):
    sizes: tuple[int, ...]
    dtypes: tuple[str, ...]
    most_elements: int
    symbolic: float
    """The chance that an input's axis has a size that may vary."""
    odd_layouts: float
    """The chance that an input is transposed, sliced or expanded."""


def draw_style(chance: Random) -> Style:
    (sizes,) = chance.choices(list(_SIZES), _SIZE_WEIGHTS)
    (dtypes,) = chance.choices(*zip(*_DTYPES, strict=True))
    most = MOST_ELEMENTS if sizes == "large" else 1 << 15
    return Style(_SIZES[sizes], dtypes, most, chance.choice((0, 0, 0, 0.5, 1, 1)), chance.choice((0, 0, 0, 0.5, 0.9)))
