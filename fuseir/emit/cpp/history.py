"""When nvFuser's C++ API gained what a test may use."""

from datetime import date

from fuseir.diagnostics import FuseirError

OLDEST_CHECKED = date(2024, 5, 7)
NEWEST_CHECKED = date(2026, 3, 1)
"""The first and the last build against whose headers such tests were compiled."""

# The day on which each reached nvFuser's main branch: calls by their names in `fd.ops`, dtypes, and new spellings.
_GAINED = {
    "matmul": date(2024, 5, 9),
    "linear": date(2024, 5, 17),
    "sdpfa_fwd": date(2024, 7, 22),
    "sdpfa_bwd": date(2024, 7, 22),
    "maximum": date(2024, 8, 26),
    "minimum": date(2024, 8, 26),
    "squeeze_expanded": date(2024, 10, 9),
    "camel_case": date(2024, 10, 17),
    "options_by_name": date(2024, 11, 13),
    "embedding_fwd": date(2025, 1, 22),
    **dict.fromkeys(("int8", "int16", "uint8", "uint16", "uint32", "uint64"), date(2025, 1, 22)),
    "argument_holder": date(2025, 2, 26),
    "plain_gather": date(2025, 3, 14),
    "bit_ceil": date(2025, 4, 1),
    "index_put_accumulate": date(2025, 4, 18),
    "argsort": date(2025, 6, 6),
    "topk": date(2025, 6, 10),
    "float8_e8m0fnu": date(2025, 6, 26),
    **dict.fromkeys(("cumsum", "cumprod", "cummax", "cummin", "grouped_mm"), date(2025, 6, 30)),
    "float4_e2m1fn": date(2025, 7, 3),
    "scaled_mm": date(2025, 7, 3),
    "scatter of a scalar": date(2025, 8, 18),
    "cutlass_nvfp4_grouped_mm": date(2025, 8, 22),
    "scatter_reduce": date(2025, 9, 5),
    "preprocess_grouped_matmul_input_sf": date(2025, 9, 8),
    "nv_block_quantize": date(2025, 12, 11),
    "attention_bias": date(2026, 1, 5),
    "nv_grouped_block_quantize": date(2026, 1, 16),
}
OF_RUNS = ("options_by_name", "argument_holder")
"""The changes in how a fusion is run. The others are in how it is defined."""


def has(day: date, feature: str) -> bool:
    """Whether the build of a day has a feature. What is not in the table is older than any build that was checked."""
    return day > _GAINED.get(feature, date.min)


def require(day: date, feature: str) -> None:
    if not has(day, feature):
        message = f"in C++, `{feature}` needs a build of nvFuser after {_GAINED[feature]}: name one with --nvfuser"
        raise FuseirError("unsupported-op", message)
