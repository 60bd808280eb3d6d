"""Which Python API, of which day, a script is written for."""

import datetime
from typing import Literal, NamedTuple

Api = Literal["direct", "legacy"]

# The day on which each change reached nvFuser's main branch.
_LEGACY_GAINED = {
    "random_shape_vectors": datetime.date(2023, 11, 15),
    "full_by_scalars": datetime.date(2023, 11, 16),
    "squeeze_without_shape": datetime.date(2024, 1, 9),
    "dims_keyword": datetime.date(2024, 2, 8),
    "minimum": datetime.date(2024, 8, 26),
    "slice_by_scalars": datetime.date(2024, 9, 20),
    "expand": datetime.date(2024, 10, 9),
    "squeeze_expanded": datetime.date(2024, 10, 9),
    "select": datetime.date(2024, 10, 19),
    "welford": datetime.date(2024, 10, 20),
    "pad_by_scalars": datetime.date(2024, 10, 21),
    "broadcast_knows_its_rank": datetime.date(2025, 8, 18),
}


class Target(NamedTuple):
    api: Api = "direct"
    date: datetime.date | None = None
    """The day of the build. None means the last release that has the API."""

    def has(self, feature: str) -> bool:
        # A nightly of the day itself may fall on either side, and the older spelling mostly still works.
        return self.api == "direct" or self.date is None or self.date > _LEGACY_GAINED[feature]
