"""Finding the ground that is too steep to drive on, from its heights."""

import re
from typing import NamedTuple

import numpy as np

from mars_jax.host import checks, reading
from mars_jax.maps.ground import Spacing

_METRES_IN = {
    name: metres
    for names, metres in {
        "m meter metre": 1,
        "km kilometer kilometre": 1e3,
        "dm decimeter decimetre": 0.1,
        "cm centimeter centimetre": 0.01,
        "mm millimeter millimetre": 1e-3,
        "ft foot feet internationalfoot footintl": 0.3048,
        "ftus usft footus usfoot usfeet ussurveyfoot ussurveyfeet": 1200 / 3937,
        "in inch inches": 0.0254,
        "yd yard": 0.9144,
        "fathom": 1.8288,
        "mi mile": 1609.344,
    }.items()
    for name in names.split()
}


class Heights(NamedTuple):
    """A grid of heights.

    Attributes:
        values: float[H, W], with NaN where there are no data.
        unit: of the values, as the file names it.
        spacing: of its cells on the ground, or else the reason why the file does not give it.
    """

    values: np.ndarray
    unit: str = "m"
    spacing: Spacing | str = "the file does not give its cell size"


def metres_in(unit: str) -> float:
    name = re.sub(r"[\W_]", "", str(unit).lower())
    if not (metres := _METRES_IN.get(name) or _METRES_IN.get(name.removesuffix("s"))):
        raise ValueError(
            f"the heights' unit, {checks.brief(unit)}, is not known; "
            f"give {checks.argument('height_unit')} as "
            "m, km, dm, cm, mm, ft, ftUS, in, yd, fathom or mi"
        )
    return metres


def without_value(stored: np.ndarray, no_data: float | None) -> np.ndarray:
    """Convert heights to floats, with NaN for `no_data`.

    It is compared in the type that it was written in.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        missing = stored == (np.nan if no_data is None else no_data)
        return np.where(missing, np.nan, stored.astype(float))


def check_no_filler(values: np.ndarray) -> None:
    if filler := reading.suspected_filler(values):
        shown = int(filler) if filler.is_integer() and abs(filler) < 1e10 else filler
        raise ValueError(
            f"the height {shown} looks like a mark for missing ground; if it is one, give "
            f"{checks.argument('no_data', shown)}, and if not, give any other value"
        )


def too_steep(heights: Heights, max_slope: float) -> np.ndarray:
    """Mark the ground that is too steep, as uint8[H, W].

    Ground of unknown height or slope counts too.
    """
    if isinstance(heights.spacing, str):
        raise ValueError(
            f"heights need both {checks.named('max_slope')} and "
            f"{checks.named('metres_per_cell')} here, since {heights.spacing}"
        )
    metres = np.where(np.isfinite(heights.values), heights.values * metres_in(heights.unit), np.nan)
    spacing = heights.spacing
    rise_down, rise_across = np.gradient(metres)
    with np.errstate(divide="ignore", invalid="ignore"):  # At a pole a cell has no width.
        along_row = rise_across / spacing.across
        along_column = rise_down / spacing.down
        square_to_row = (along_column - spacing.cosine * along_row) / spacing.sine
    slopes = np.degrees(np.arctan(np.hypot(square_to_row, along_row)))
    return (~(slopes <= max_slope) | np.isnan(metres)).astype(np.uint8)
