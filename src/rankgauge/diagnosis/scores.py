"""How one model's scores relate to binary labels, over all parts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.rows import Rows, Scores
from rankgauge.engines.arranged import Arranged
from rankgauge.engines.memory import compute
from rankgauge.kernels.distinct import factorize
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.pairs import weigh_cells
from rankgauge.kernels.profiles import add_to_steps, write_group_means
from rankgauge.kernels.sorting import rising_bits
from rankgauge.metrics.means import times_power_of_two
from rankgauge.metrics.pair import AUC
from rankgauge.metrics.pointwise import probabilities
from rankgauge.threads import in_threads

_STEP_BITS = 16
_MOST_TALLIES = 4  # each is filled by one thread; a fixed number makes every run sum alike


@dataclass(frozen=True)
class Profile:
    """The weight of each class in fine, rising steps of the score."""

    negatives: Array
    positives: Array
    predicted: Array | None
    """The expected weight of positives, if the scores can be probabilities."""

    def in_bins(self, count: int) -> tuple[Array, Array, Array]:
        """The weight, positives and predicted positives of bins of about equal weight."""
        assert self.predicted is not None
        weights = self.negatives + self.positives
        mid_ranks = (weights.cumsum() - weights / 2) / weights.sum()
        bins = np.minimum(count * mid_ranks + 1e-9, count - 1).astype(np.intp)
        totals = np.array([np.bincount(bins, x) for x in (weights, self.positives, self.predicted)])
        weights, positives, predicted = totals[:, totals[0] > 0]
        return weights, positives, predicted


def profile_of(
    parts: Sequence[Arranged],
    model: int,
    to_probabilities: Callable[[Array, float, float], Array | None] | None,
) -> Profile:
    """`to_probabilities` takes scores, and the lowest and highest of all."""
    ends = np.array(in_threads(lambda p: (p.scores[model].min(), p.scores[model].max()), parts))
    lowest, highest = ends.min(), ends.max()
    low, high = rising_bits(read_only(np.array([lowest, highest])))
    shift = np.uint32(max(int(high - low).bit_length() - _STEP_BITS, 0))
    top = _top_exponent(parts)

    def tally(first: int) -> Array:
        totals = np.zeros((int((high - low) >> shift) + 1, 3))
        for part in parts[first::_MOST_TALLIES]:
            scores, bounds = read_only(part.scores[model]), part.groups.bounds
            weights = _row_weights(part, top)
            add_to_steps(scores, rising_bits(scores), weights, bounds, low, shift, totals)
        return totals

    with np.errstate(all="ignore"):  # scores may be infinite
        totals = np.sum(in_threads(tally, range(min(len(parts), _MOST_TALLIES))), axis=0)
        negatives, positives, summed = totals[totals[:, 0] + totals[:, 1] > 0].T
        weights = negatives + positives
        means = np.clip(summed / weights, lowest, highest)
    chances = to_probabilities(means, lowest, highest) if to_probabilities else None
    return Profile(negatives, positives, None if chances is None else chances * weights)


def dispersion_of(
    parts: Sequence[Arranged],
    model: int,
    profile: Profile,
    scale: tuple[bool, float | None],
) -> float:
    """The variance of the positives' weight over its mean: 1 for rare, plain, independent rows.

    Uneven weights raise it, and so do units whose rows miss their predictions together.
    """
    assert profile.predicted is not None
    top, positives = _top_exponent(parts), profile.positives.sum()
    correction = positives / (profile.predicted.sum() or 1)

    def summarise(part: Arranged) -> tuple[float, Array]:
        bounds, weights = part.groups.bounds, _row_weights(part, top)
        chances = probabilities(part.scores[model], *scale)
        of_cells = np.diff(bounds) if weights is None else weigh_cells(weights, bounds)
        predicted = np.add.reduceat(
            chances if weights is None else chances * weights, bounds[:-1:2]
        )
        squares = len(chances) if weights is None else np.square(weights).sum()
        return float(squares), of_cells[1::2] - correction * predicted

    squares, by_part = zip(*in_threads(summarise, parts), strict=True)
    misses = np.concatenate(by_part)
    if clusters := [part.clusters for part in parts if part.clusters is not None]:
        misses = np.bincount(factorize(np.concatenate(clusters))[0], misses)
    of_rows = sum(squares) / (positives + profile.negatives.sum())
    return float(max(of_rows, np.square(misses).sum() / positives))


def auc_of_group_means(parts: Sequence[Arranged], model: int) -> float:
    """The AUC if each row had its group's mean score. A group's class is then one heavy row."""
    top = _top_exponent(parts)

    def summarise(part: Arranged) -> tuple[Array, Array]:
        groups, weights = part.afresh().groups, None
        means, of_cells = np.empty(len(groups.rows)), np.diff(groups.bounds).astype(np.float64)
        if top is not None:
            weights, exponents = groups.scaled_by_group
            of_cells = weigh_cells(weights, groups.bounds)
            of_cells = times_power_of_two(of_cells, exponents.repeat(2) - top)
        write_group_means(read_only(part.scores[model]), weights, groups.bounds, means)
        return means, of_cells

    means, weights = map(np.concatenate, zip(*in_threads(summarise, parts), strict=True))
    if not np.isfinite(means).all():
        return math.nan
    cells = np.flatnonzero(weights)
    labels, scores = read_only((cells & 1).astype(np.uint8)), read_only(means[cells >> 1])
    rows = Rows(labels, None, [Scores(scores)], weights=read_only(weights[cells]))
    return compute(rows, [AUC.bind({})]).outcomes[0, 0].value


def _row_weights(part: Arranged, top: int | None) -> Array | None:
    if top is None:
        return None
    groups = part.afresh().groups
    weights, exponents = groups.scaled_by_group
    return times_power_of_two(weights, np.repeat(exponents - top, groups.rows))


def _top_exponent(parts: Sequence[Arranged]) -> int | None:
    """Of the heaviest row's weight; None if rows are not weighted."""
    if parts[0].groups.weights is None and parts[0].groups.ages is None:
        return None
    return max(in_threads(lambda part: int(part.afresh().groups.scaled_by_group[1].max()), parts))
