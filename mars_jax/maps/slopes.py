"""Heights -> the ground that is too steep to drive on."""

import re
from typing import Any, NamedTuple

import numpy as np

from mars_jax.host import checks, reading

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
        spacing: the metres on the ground between rows and between columns, as two numbers or two
            float[H, W], or else the reason why the file does not give them.
    """

    values: np.ndarray
    unit: str = "m"
    spacing: tuple[Any, Any] | str = "the file does not give its cell size"


def metres_in(unit: str) -> float:
    name = re.sub(r"[\W_]", "", str(unit).lower())
    if not (metres := _METRES_IN.get(name) or _METRES_IN.get(name.removesuffix("s"))):
        raise ValueError(
            f"the heights' unit, {checks.brief(unit)}, is not known; give height_unit= "
            "(--height-unit) as m, km, dm, cm, mm, ft, ftUS, in, yd, fathom or mi"
        )
    return metres


def without_value(stored: np.ndarray, no_data: float | None) -> np.ndarray:
    """As floats, with NaN for `no_data`. It is compared in the type that it was written in."""
    with np.errstate(over="ignore", invalid="ignore"):
        missing = stored == (np.nan if no_data is None else no_data)
        return np.where(missing, np.nan, stored.astype(float))


def check_no_filler(values: np.ndarray) -> None:
    if filler := reading.suspected_filler(values):
        raise ValueError(
            f"the height {filler:.10g} looks like a mark for missing ground; if it is one, give "
            f"no_data={filler:.10g} (--no-data), and if not, give any other value"
        )


def too_steep(heights: Heights, max_slope: float) -> np.ndarray:
    """uint8[H, W]. Ground of unknown height or slope counts too."""
    if isinstance(heights.spacing, str):
        raise ValueError(
            f"heights need both max_slope and metres_per_cell here, since {heights.spacing}"
        )
    metres = np.where(np.isfinite(heights.values), heights.values * metres_in(heights.unit), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):  # At a pole a cell has no width.
        down, across = map(np.divide, np.gradient(metres), heights.spacing)
    slopes = np.degrees(np.arctan(np.hypot(down, across)))
    return (~(slopes <= max_slope) | np.isnan(metres)).astype(np.uint8)
