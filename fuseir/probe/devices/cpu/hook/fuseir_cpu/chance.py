"""Random numbers for torch's ops. They follow from the CUDA generator's state, which nvFuser's kernels share."""

import hashlib
from typing import Any

import torch

from .memory import CPU

_PHILOX_STEP = 4
"""A CUDA generator's offset moves in multiples of this."""


def take_state(generator: Any = None) -> tuple[int, int]:
    """The seed and offset of a CUDA generator, by default the device's own, which then moves on."""
    generator = generator or torch.cuda.default_generators[0]
    offset = generator.get_offset()
    generator.set_offset(offset + _PHILOX_STEP)
    return generator.initial_seed(), offset


def generator_at(seed: int, offset: int) -> Any:
    """A CPU generator that stands for one state of a CUDA generator."""
    # A CPU generator uses only the low half of its seed.
    mixed = hashlib.sha256(f"{seed % 2**64} {offset}".encode()).digest()
    return torch.Generator(CPU).manual_seed(int.from_bytes(mixed[:7], "little"))


def kept(shape: Any, dropped: float, generator: Any) -> Any:
    """The mask of a dropout."""
    return torch.rand(shape, dtype=torch.float32, device=CPU, generator=generator) >= dropped
