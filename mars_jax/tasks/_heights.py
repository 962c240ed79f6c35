"""Heights -> the ground that is too steep to drive on."""

from typing import NamedTuple

import numpy as np

_FILLERS = (-999, -999.9, -9999, -9999.9, -99999, -999999, -32767, -32768, 9999, 32767, 65535)


class Heights(NamedTuple):
    """float[H, W] metres, with NaN where there are no data.

    Attributes:
        spacing: the metres between rows and between columns, or why the file does not give them.
    """

    metres: np.ndarray
    spacing: tuple[float, float] | str = "the file does not give its cell size"


def as_metres(stored: np.ndarray, no_data: float | None) -> np.ndarray:
    """The comparison is in the stored type, in which the value was written."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(
            stored == (np.nan if no_data is None else no_data), np.nan, stored.astype(float)
        )


def check_no_filler(metres: np.ndarray) -> None:
    """Refuse a value that usually marks missing ground, if it lies far from all the rest."""
    known = metres[np.isfinite(metres)]
    for value in (known.min(), known.max()) if known.size else ():
        rest = known[known != value]
        usual = np.isclose(value, _FILLERS, rtol=1e-6).any() or abs(value) >= 2**31 - 1
        if usual and (
            not rest.size or np.abs(rest - value).min() > min(1000, max(100, np.ptp(rest)))
        ):
            raise ValueError(
                f"the height {value:.10g} looks like a mark for missing ground; if it is one, give "
                f"no_data={value:.10g} (--no-data), and if not, give any other value"
            )


def too_steep(heights: Heights, max_slope: float, metres_per_cell: float | None) -> np.ndarray:
    """uint8[H, W]. Ground of unknown height or slope counts too."""
    spacing = (metres_per_cell, metres_per_cell) if metres_per_cell else heights.spacing
    if isinstance(spacing, str):
        raise ValueError(f"heights need both max_slope and metres_per_cell here, since {spacing}")
    metres = np.where(np.isfinite(heights.metres), heights.metres, np.nan)
    slopes = np.degrees(np.arctan(np.hypot(*np.gradient(metres, *spacing))))
    return (~(slopes <= max_slope) | np.isnan(metres)).astype(np.uint8)
