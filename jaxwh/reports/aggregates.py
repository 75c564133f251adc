"""Statistics over the runs on several envs, with stratified bootstrap intervals.

They follow Agarwal et al. (2021), "Deep reinforcement learning at the edge of the statistical
precipice". Each function takes normalised scores [seeds, envs]. A resample draws the runs on each
env with replacement, independently of the other envs, and an interval holds the middle 95% of the
resampled statistics. With a single seed, an interval is NaN.
"""

from collections.abc import Callable, Iterator

import numpy as np

from jaxwh.reports.intervals import Estimate

RESAMPLES = 20_000
CURVE_RESAMPLES = 2_000  # for the profiles and the pairs of methods, of which there are many

_BATCH = 2_000  # resamples that are held in memory at once


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean of all the runs without the lowest and highest quarter: [..., seeds, envs] to [...].

    A quarter is rounded down to whole runs, as by `scipy.stats.trim_mean`.
    """
    runs = np.sort(scores.reshape(*scores.shape[:-2], -1))
    cut = runs.shape[-1] // 4
    return runs[..., cut : runs.shape[-1] - cut].mean(-1)


# Each maps [..., seeds, envs] to [...].
STATISTICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "iqm": interquartile_mean,
    "median": lambda scores: np.median(scores.mean(-2), axis=-1),
    "mean": lambda scores: scores.mean((-2, -1)),
    "optimality_gap": lambda scores: 1 - np.minimum(scores, 1).mean((-2, -1)),
}


def aggregate(scores: np.ndarray) -> dict[str, Estimate]:
    """Estimate each of `STATISTICS` from `scores` [seeds, envs]."""
    (seeds, envs), rng = scores.shape, np.random.default_rng(0)
    resampled: dict[str, list[np.ndarray]] = {name: [] for name in STATISTICS}
    for _ in range(RESAMPLES // _BATCH):
        batch = scores[rng.integers(seeds, size=(_BATCH, seeds, envs)), np.arange(envs)]
        for name, statistic in STATISTICS.items():
            resampled[name].append(statistic(batch))
    return {
        name: Estimate(float(statistic(scores)), *_ends(np.hstack(resampled[name]), seeds).tolist())
        for name, statistic in STATISTICS.items()
    }


def performance_profile(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The fraction of all runs that score above each threshold.

    Args:
        scores: [seeds, envs].
        thresholds: [points].

    Returns:
        [3, points]: the fraction, and the low and the high end of its pointwise interval.
    """
    above = scores.T[..., None] > thresholds  # [envs, seeds, points]
    counts = _counts(scores, np.random.default_rng(0))
    resampled = np.zeros((CURVE_RESAMPLES, len(thresholds)))
    for count, each in zip(counts, above, strict=True):
        resampled += count @ each
    return np.vstack([above.mean((0, 1)), _ends(resampled / scores.size, len(scores))])


def probability_of_improvement(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The chance that a run of `first` beats a run of `second` on an env that is chosen at random.

    A tie counts as a half. The two are [seeds, envs], and may have different numbers of seeds.
    """
    ours, theirs = first.T[:, :, None], second.T[:, None, :]
    wins, rng = (ours > theirs) + (ours == theirs) / 2, np.random.default_rng(0)
    each_env = zip(_counts(first, rng), wins, _counts(second, rng), strict=True)
    resampled = sum((rows @ won * columns).sum(1) for rows, won, columns in each_env) / wins.size
    ends = _ends(resampled, min(len(first), len(second)))
    return Estimate(float(wins.mean()), *ends.tolist())


def _counts(scores: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """For each env, yield how often each run occurs in each resample: [resamples, seeds]."""
    seeds, envs = scores.shape
    for _ in range(envs):
        yield rng.multinomial(seeds, np.full(seeds, 1 / seeds), CURVE_RESAMPLES).astype(float)


def _ends(resampled: np.ndarray, seeds: int) -> np.ndarray:
    return np.percentile(resampled, [2.5, 97.5], axis=0) * (1 if seeds > 1 else np.nan)
