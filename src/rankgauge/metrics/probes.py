"""Variations of a grouped pair metric, which the diagnosis asks of an engine like any metric."""

from dataclasses import replace

import numpy as np

from rankgauge.metrics.definition import Metric
from rankgauge.metrics.means import GroupValues, ratio
from rankgauge.metrics.pair import GAUC, UAUC
from rankgauge.metrics.sums import GroupSums


def with_weighting(metric: Metric, weighting: str) -> Metric:
    definition = GAUC if metric.definition == UAUC else metric.definition
    return definition.bind({**metric.options, "weighting": weighting})


def tied_share(metric: Metric, binary: bool) -> Metric:
    """The share of a group's pairs that have equal scores, averaged as the metric is.

    Rows without a score do not tie. Where graded labels hide which pairs those make, it is 0.
    """

    def compute(sums: GroupSums, **_: object) -> GroupValues:
        groups: GroupValues = metric.compute(sums)
        unranked = sums.unranked_rows()
        if binary:
            no_negatives, no_positives = (0, 0) if unranked is None else unranked
            positives = sums.positive_rows.astype(np.float64)
            pairs_scored = (positives - no_positives) * (sums.rows - positives - no_negatives)
            tied = sums.tied_pairs() - no_positives * no_negatives
            groups.values = np.nan_to_num(ratio(tied, pairs_scored))
        elif unranked is not None:
            groups.values = np.zeros(len(sums.rows))
        else:
            pairs = sums.graded_pairs()
            differing = pairs.concordant + pairs.discordant + pairs.tied
            groups.values = np.nan_to_num(ratio(pairs.tied, differing))
        return groups

    return replace(metric, definition=replace(metric.definition, compute=compute))
