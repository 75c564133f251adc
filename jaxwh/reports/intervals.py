"""Estimates with 95% confidence intervals."""

import math
from typing import NamedTuple

import numpy as np

_Z = 1.959964
_RESAMPLES = 4000


class Estimate(NamedTuple):
    """A value and its 95% confidence interval. A field is NaN if there were too few episodes."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def rate(flags: np.ndarray) -> Estimate:
    """Estimate a proportion with Wilson's score interval, which remains valid at 0% and 100%."""
    share, spread = float(np.mean(flags)), _Z**2 / len(flags)
    middle = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * (share * (1 - share) + spread / 4)) / (1 + spread)
    return Estimate(share, max(min(middle - half, share), 0.0), min(max(middle + half, share), 1.0))


def mean(values: np.ndarray, low: float = -math.inf, high: float = math.inf) -> Estimate:
    """Estimate a mean with Student's t interval, clipped to the possible range `low` to `high`."""
    from scipy.special import stdtrit  # slow to import

    count, values = len(values), np.asarray(values, float)
    if count < 2:
        return Estimate(float(values[0]) if count else math.nan, math.nan, math.nan)
    middle = values.mean()
    half = stdtrit(count - 1, 0.975) * values.std(ddof=1) / math.sqrt(count)
    return Estimate(float(middle), *np.clip([middle - half, middle + half], low, high).tolist())


def bootstrap(values: np.ndarray) -> np.ndarray:
    """Return [3, ...]: the mean over the first axis, and its 95% percentile bootstrap interval.

    This suits scores across seeds, which are often far from normally distributed: most seeds solve
    a task and a few do not.
    """
    count = len(values)
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    ends = np.percentile(weights @ values / count, [2.5, 97.5], axis=0)
    return np.stack([values.mean(0), *(ends if count > 1 else ends * np.nan)])


def quantile(values: np.ndarray, groups: np.ndarray, share: float) -> Estimate:
    """Estimate the `share` quantile of `values`, whose `groups` (such as shifts) are independent.

    This uses Woodruff's method. It takes the interval for the fraction of values below the
    estimate, and maps it through the inverse of their empirical distribution function.
    """
    if not len(values):
        return Estimate(math.nan, math.nan, math.nan)
    value, (_, group) = float(np.quantile(values, share)), np.unique(groups, return_inverse=True)
    below = Ratio(np.bincount(group, values <= value), np.bincount(group), (-math.inf, math.inf))
    if math.isnan(half := below.estimate.high - below.estimate.value):
        return Estimate(value, math.nan, math.nan)
    return Estimate(
        value, *np.quantile(values, np.clip([share - half, share + half], 0, 1)).tolist()
    )


def per_unit(counts: np.ndarray, exposures: np.ndarray) -> Estimate:
    """Estimate rare events per unit of exposure, with Garwood's exact Poisson interval."""
    from scipy.special import gammaincinv  # slow to import

    count, exposure = int(np.sum(counts)), float(np.sum(exposures, dtype=float))
    if not exposure > 0:
        return Estimate(math.nan, math.nan, math.nan)
    low = gammaincinv(count, 0.025) if count else 0.0
    return Estimate(*(float(x) / exposure for x in (count, low, gammaincinv(count + 1, 0.975))))


class Samples(NamedTuple):
    """The per-episode data of a metric: the sum of `values` divided by the sum of `weights`."""

    values: np.ndarray  # boolean for a rate or a count
    weights: np.ndarray | None = None  # a boolean mask of episodes, or each episode's exposure
    bounds: tuple[float, float] = (0.0, math.inf)

    @property
    def estimate(self) -> Estimate:
        if self.weights is not None and self.weights.dtype != bool:
            return per_unit(self.values, self.weights)
        values = self.values if self.weights is None else self.values[self.weights]
        return rate(values) if values.dtype == bool else mean(values, *self.bounds)

    def linearised(self) -> np.ndarray:
        """Linearise the metric by the delta method.

        The mean of the result [episodes] equals the metric, and has about the same variance.
        """
        if self.weights is None:
            return self.values.astype(float)
        weights = self.weights.astype(float)
        values = np.where(weights, self.values, 0.0) if self.weights.dtype == bool else self.values
        if not weights.any():
            return np.full(len(weights), math.nan)
        ratio = values.sum(dtype=float) / weights.sum()
        return ratio + (values - ratio * weights) / weights.mean()


class Ratio(Samples):
    """`Samples` in which each episode has many events, which need not be independent."""

    @property
    def estimate(self) -> Estimate:
        if not self.values.any() and self.weights is not None:  # no events, so no sample variance
            value, low, high = per_unit(self.values, self.weights)
            return Estimate(value, low, min(high, self.bounds[1]))
        return mean(self.linearised(), *self.bounds)


class Clustered(Ratio):
    """A `Ratio` of rare events that may cluster. Its interval also covers the Poisson interval."""

    @property
    def estimate(self) -> Estimate:
        assert self.weights is not None
        ours, exact = super().estimate, per_unit(self.values, self.weights)
        low, high = np.fmin(ours.low, exact.low), np.fmax(ours.high, exact.high)
        return Estimate(exact.value, float(low), float(high))


def difference(first: Samples, second: Samples) -> Estimate:
    """Estimate `second` minus `first`, with a Student's t interval paired by episode."""
    return mean(second.linearised() - first.linearised())
