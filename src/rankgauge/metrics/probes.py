"""Variations of a grouped pair metric, which the diagnosis asks of an engine like any metric."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rankgauge.kernels.pairs import weigh_cells
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.means import GroupValues, ratio
from rankgauge.metrics.pair import GAUC, UAUC
from rankgauge.metrics.sums import GroupSums


def with_weighting(metric: Metric, weighting: str) -> Metric:
    definition = GAUC if metric.definition is UAUC else metric.definition
    return definition.bind({**metric.options, "weighting": weighting})


def of_sizes(metric: Metric, fewest_rows: int, most_rows: int) -> Metric:
    """Over the groups of these sizes only."""

    def narrow(groups: GroupValues, _: GroupSums) -> None:
        groups.left_out.append(
            ("min_rows", (groups.rows < fewest_rows) | (groups.rows > most_rows))
        )

    return _changed(metric, narrow)


def tied_share(metric: Metric, binary: bool) -> Metric:
    """The share of a group's pairs that have equal scores, averaged as the metric is."""

    def count_ties(groups: GroupValues, sums: GroupSums) -> None:
        if binary:
            ties, positives = sums.ties(), sums.positive_rows.astype(np.float64)
            tied = weigh_cells(ties.gains * (ties.rows - ties.positives), ties.offsets)
            groups.values = ratio(tied, positives * (sums.rows - positives))
        else:
            pairs = sums.graded_pairs()
            differing = pairs.concordant + pairs.discordant + pairs.tied
            groups.values = np.nan_to_num(ratio(pairs.tied, differing))

    return _changed(metric, count_ties)


def _changed(metric: Metric, change: Callable[[GroupValues, GroupSums], None]) -> Metric:
    def compute(sums: GroupSums, **_: object) -> GroupValues:
        groups: GroupValues = metric.compute(sums)
        change(groups, sums)
        return groups

    return replace(metric, definition=replace(metric.definition, compute=compute))
