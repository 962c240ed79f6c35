"""95% confidence intervals for float[runs, tasks] scores.

An interval allows for both the choice of tasks and the choice of seeds: its margin is the square
root of the sum of their squared margins. Those are Student's, or exact for a rate, since a
bootstrap of a few values is far too narrow. They use `scipy.special`, which imports in half the
time that `scipy.stats` takes.
"""

import math
import statistics
from typing import NamedTuple

import numpy as np

# Fewer may lie close together by chance, and so hide how much the scores vary.
_FEWEST_TO_WINSORISE = 8


class Estimate(NamedTuple):
    """A mean and its 95% interval. With a single value there is none, and its ends are NaN."""

    mean: float
    low: float
    high: float

    def within(self, low: float, high: float) -> "Estimate":
        """Cut the interval to the values that are possible."""
        return Estimate(self.mean, *np.clip(self[1:], low, high).tolist())


def mean(scores: np.ndarray, is_rate: bool) -> Estimate:
    centre = statistics.fmean(scores.flat)
    tasks = scores.shape[1]
    below, above = _rate_margins(centre, tasks) if is_rate else [_margin(scores.mean(0))] * 2
    return _estimate(centre, below, above, _margin(scores.mean(1)))


def interquartile_mean(scores: np.ndarray, is_rate: bool) -> Estimate:
    """The mean of the middle half of all scores. It varies as their winsorised mean does."""
    ordered = np.sort(scores, None)
    cut = scores.size // 4
    middle = ordered[cut : scores.size - cut]
    if is_rate:
        _, low, high = np.clip(2 * np.array(mean(scores, True)) - 0.5, 0, 1).tolist()
        return Estimate(float(middle.mean()), min(low, middle.mean()), max(high, middle.mean()))
    influence = scores.clip(middle[0], middle[-1]) * scores.size / len(middle)
    tasks = scores.shape[1]
    margin = _margin(influence.mean(0), tasks - 2 * (tasks // 4) - 1)
    if len(middle) < _FEWEST_TO_WINSORISE:
        margin = max(margin, _margin(scores.mean(0)))
    return _estimate(middle.mean(), margin, margin, _margin(influence.mean(1)))


def difference(a: np.ndarray, b: np.ndarray, is_rate: bool) -> Estimate:
    """Estimate B − A, paired by task."""
    gains = b.mean(0) - a.mean(0)
    centre = gains.mean()
    below = above = _margin(gains)
    if is_rate:  # As Bonett and Price do, add one task won by each side, lest no spread be seen.
        padded = np.append(gains, [-1, 1])
        margin = 1.96 * padded.std() / math.sqrt(len(padded))
        shift = padded.mean() - centre
        below = max(0, margin - shift)
        above = max(0, margin + shift)
    return _estimate(centre, below, above, _margin(a.mean(1)), _margin(b.mean(1)))


def ratio(a: np.ndarray, b: np.ndarray) -> Estimate:
    """The mean of B ÷ that of A, paired by task, with Fieller's interval.

    That holds each r for which the interval of B − r × A holds 0. So it holds 1 just when that of
    `difference` holds 0. It has no upper end if the mean of A could be 0.
    """
    centre = float(b.mean() / a.mean())

    def excess(shift: float) -> float:
        """A parabola, which is above 0 where the ratio `centre + shift` is ruled out."""
        gain, _, high = difference((centre + shift) * a, b, is_rate=False)
        return gain**2 - (high - gain) ** 2

    constant = np.minimum(excess(0), 0)  # Rounding must not rule out the centre itself.
    if math.isnan(constant):
        return Estimate(centre, math.nan, math.nan)
    above = excess(1)
    below = excess(-1)
    slope = (above - below) / 2
    curvature = (above + below) / 2 - constant
    roots = np.roots([curvature, slope, constant])
    ends = np.sort(centre + roots[np.isreal(roots)].real).tolist()

    low = 0.0
    high = math.inf
    if curvature > 0:
        low, high = ends
    # Otherwise only what lies between the ends is ruled out. Keep the sides with the centre and 1.
    elif ends and ends[0] < 1 and ends[-1] <= centre:
        low = ends[-1]
    elif ends and ends[-1] > 1 and ends[0] >= centre:
        high = ends[0]
    return Estimate(centre, low, high).within(0, math.inf)


def _margin(values: np.ndarray, freedom: int | None = None) -> float:
    """Give Student's interval for the mean of some values, or NaN for a single one."""
    from scipy.special import stdtrit

    if len(values) < 2:
        return math.nan
    quantile = stdtrit(freedom or len(values) - 1, 0.975)
    return quantile * values.std(ddof=1) / math.sqrt(len(values))


def _rate_margins(rate: float, count: int) -> tuple[float, float]:
    """Give Clopper and Pearson's interval for a rate."""
    from scipy.special import betaincinv

    wins = rate * count
    low = betaincinv(wins, count - wins + 1, 0.025) if rate > 0 else 0
    high = betaincinv(wins + 1, count - wins, 0.975) if rate < 1 else 1
    return rate - low, high - rate


def _estimate(centre: float, below: float, above: float, *of_seeds: float) -> Estimate:
    seeds = [margin for margin in of_seeds if not math.isnan(margin)]
    if seeds and math.isnan(below):  # One task.
        below = above = 0
    low = centre - math.hypot(below, *seeds)
    high = centre + math.hypot(above, *seeds)
    return Estimate(float(centre), float(low), float(high))
