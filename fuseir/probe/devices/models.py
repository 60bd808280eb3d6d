"""The GPUs that the compile-only device and the CPU device can stand in for."""

import re
from typing import NamedTuple


class Model(NamedTuple):
    """What a GPU says of itself, in the order in which driver.c reads it."""

    major: int
    minor: int
    sms: int
    threads_per_sm: int
    blocks_per_sm: int
    shared_per_sm: int
    l2: int
    khz: int
    memory_khz: int
    bus_bits: int
    gib: int
    name: str


MODELS = {
    "A100": Model(8, 0, 108, 2048, 32, 164 << 10, 40 << 20, 1410000, 1593000, 5120, 80, "NVIDIA A100-SXM4-80GB"),
    "RTX 3090": Model(8, 6, 82, 1536, 16, 100 << 10, 6 << 20, 1695000, 9751000, 384, 24, "NVIDIA GeForce RTX 3090"),
    "L40S": Model(8, 9, 142, 1536, 24, 100 << 10, 96 << 20, 2520000, 9001000, 384, 45, "NVIDIA L40S"),
    "RTX 6000 Ada": Model(
        8, 9, 142, 1536, 24, 100 << 10, 96 << 20, 2505000, 10001000, 384, 48, "NVIDIA RTX 6000 Ada Generation"
    ),
    "H100": Model(9, 0, 132, 2048, 32, 228 << 10, 50 << 20, 1980000, 2619000, 5120, 80, "NVIDIA H100 80GB HBM3"),
    "H200": Model(9, 0, 132, 2048, 32, 228 << 10, 60 << 20, 1980000, 3201000, 6016, 140, "NVIDIA H200"),
    "B200": Model(10, 0, 148, 2048, 32, 228 << 10, 129536 << 10, 1965000, 3996000, 7680, 178, "NVIDIA B200"),
    "GB200": Model(10, 0, 152, 2048, 32, 228 << 10, 132352 << 10, 2062000, 3996000, 7936, 184, "NVIDIA GB200"),
}
DEFAULT_MODEL = "H100"
BLACKWELL = 10
"""The first major compute capability of that architecture."""
_RELATIVES = {
    "GB200": r"GB300",
    "B200": r"B[13]00",
    "H200": r"GH200",
    "H100": r"H800|H20",
    "RTX 6000 Ada": r"RTX ?\d+( SFF)? ADA|RTX ?40\d0",
    "L40S": r"L4|L20|L40",
    "A100": r"A800|A30",
    "RTX 3090": r"RTX ?30\d0|RTX ?A\d+|A(2|10G?|16|40)",
}
"""Other products with the compute capability of a model, or for the B300 with its architecture."""


def model_of(name: str) -> str | None:
    """The key in MODELS for a GPU's name, as a driver prints it or a person types it. None if there is no model of it.

    Another board of the same product, such as the H100 PCIe, gets that product's model. `is_exact` tells them apart.
    """
    words = " ".join(_words(name))
    patterns = {key: " ?".join(_words(key)) for key in MODELS}
    return next((key for key, pattern in patterns.items() if re.search(rf"\b{pattern}\b", words)), None)


def is_exact(name: str) -> bool:
    """Whether a name is that of a model, or of the very board that the model describes."""
    key = model_of(name)
    return key is not None and _squeezed(name) in (_squeezed(key), _squeezed(MODELS[key].name))


def model_for(name: str) -> tuple[str, bool]:
    """The nearest model to any GPU, and whether it is that very GPU. An unknown architecture gets the default."""
    words = " ".join(_words(name))
    related = (key for key, pattern in _RELATIVES.items() if re.search(rf"\b({pattern})\b", words))
    return model_of(name) or next(related, DEFAULT_MODEL), is_exact(name)


def _words(name: str) -> list[str]:
    return re.findall(r"[A-Z0-9]+", name.upper())


def _squeezed(name: str) -> str:
    return "".join(word for word in _words(name) if word not in ("NVIDIA", "GEFORCE", "GENERATION"))
