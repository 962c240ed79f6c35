"""All plots share one look, which is sized for a printed page and readable without colour."""

import contextlib
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import rcsetup
from matplotlib.figure import Figure

from mars_jax.host import checks, files

DPI = 300

# Okabe and Ito's colours but for the yellow, each with its own dashes.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00", "#56B4E9"]
_DASHES = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (7, 2)), (0, (1, 2))]
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": rcsetup.cycler(color=COLORS, linestyle=_DASHES),
    "grid.alpha": 0.2,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "text.parse_math": False,  # Names are users' text.
}
# Inches.
COLUMN = 3.4
_PAGE = 7.0
_HEIGHT = 2.6
_MOST_ACROSS = 4
_CHARACTERS_AN_INCH = 18


class TrueTypeFigure(Figure):
    """Whoever saves it gets the TrueType fonts that publishers ask for, and not Type 3."""

    def savefig(self, fname: Any, **options: Any) -> None:
        from matplotlib.backends.backend_pdf import PdfPages

        # A file of many pages embeds its fonts later, by the user's own settings.
        fonts: Any = {} if isinstance(fname, PdfPages) else {"pdf.fonttype": 42, "ps.fonttype": 42}
        with matplotlib.rc_context(fonts):
            super().savefig(fname, **options)


@contextlib.contextmanager
def panels(
    count: int, size: tuple[float, float] | None = None, **sharing: Any
) -> Iterator[tuple[Figure, Any]]:
    """Rows of up to four panels: one is a column wide and more a page wide, or `size` inches."""
    rows = -(-count // _MOST_ACROSS)
    width, height = size or (COLUMN if count == 1 else _PAGE, _HEIGHT * (1 + 0.75 * (rows - 1)))
    with styled_figure(width, height) as figure:
        grid = figure.subplots(rows, -(-count // rows), squeeze=False, **sharing).ravel()
        for unused in grid[count:]:
            unused.remove()
        yield figure, grid[:count]


@contextlib.contextmanager
def styled_figure(width: float, height: float) -> Iterator[Figure]:
    inches = checks.number("the width", width, 1, 50), checks.number("the height", height, 1, 50)
    with matplotlib.rc_context(_STYLE):
        yield TrueTypeFigure(inches, layout="constrained")


def draw_band(
    panel: Any, x: Any, curves: np.ndarray, label: str | None = None, style: int | None = None
) -> None:
    """The mean of float[runs, len(x)] curves, with their middle half shaded.

    `style` numbers its colour and dashes; by default it gets the panel's next.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All-NaN columns.
        mean = np.nanmean(curves, 0)
        band = np.nanquantile(curves, [0.25, 0.75], axis=0)
    look = {}
    if style is not None:
        look = {"c": COLORS[style % 7], "ls": _DASHES[(style + style // 7) % 7]}
    (line,) = panel.plot(x, mean, label=label, **look)
    if len(curves) > 1 and len(x):
        panel.fill_between(x, *band, color=line.get_color(), alpha=0.2, linewidth=0)


def legend(panels: Any) -> None:
    """Put a legend for all the lines in the last panel.

    Matplotlib alone would hide a name such as `_a`.
    """
    lines = {line.get_label(): line for panel in panels for line in panel.lines}
    names = sorted(lines, key=lambda name: name.startswith("goal, "))
    panels[-1].legend([lines[name] for name in names], names)


def explain(figure: Figure, counts: set[int], unit: str, caveats: Sequence[str] = ()) -> None:
    """Say what `draw_band`'s lines and bands are, and then any caveats."""
    number = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
    caption = f"Line: mean of {number} {unit}s. Band: their middle half."
    if counts == {1}:
        caption = f"One {unit}."
    figure.supxlabel("\n".join([caption, *wrapped(caveats, figure.get_figwidth())]), fontsize=7)


def wrapped(sentences: Sequence[str], inches: float) -> list[str]:
    """The lines of a caption of this width."""
    characters = int(_CHARACTERS_AN_INCH * inches)
    return textwrap.wrap(checks.printable(" ".join(sentences)), characters, max_lines=10)


def save(figure: Figure, path: files.StrPath, dpi: int = DPI) -> None:
    """Write a figure to a file, atomically."""
    with files.replacing(Path(path).expanduser()) as scratch:
        figure.savefig(scratch, dpi=dpi)
