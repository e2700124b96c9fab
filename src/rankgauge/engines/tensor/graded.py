"""Weigh the pairs of rows whose real labels differ, without waiting for the device."""

import torch
from torch import Tensor

from rankgauge.engines.tensor.runs import Runs, changes, order_by


def weigh_pairs(
    scores: Tensor, labels: Tensor, weights: Tensor | None, groups: Runs, longest: int
) -> Tensor:
    """The concordant, discordant and tied weight (rows), spread over each group's rows (columns).

    The rows come by group and then by score, and no group has more than `longest`. They are put
    in the order of their labels, and sorted back one bit of their score's rank at a time. Each
    step settles the pairs whose ranks first differ in that bit.
    """
    bits, firsts = (longest - 1).bit_length(), groups.firsts()
    places = firsts << bits | (Runs(groups.marks | changes(scores)).firsts() - firsts)
    order = order_by([firsts, labels])
    weights = torch.ones_like(places) if weights is None else weights
    pairs = weights.new_zeros((3, len(places)))
    for bit in range(bits, -1, -1):
        places, labels, weights = places[order], labels[order], weights[order]
        alike = Runs(changes(places >> bit))
        own_label = Runs(alike.marks | changes(labels)).firsts()
        if not bit:
            pairs[2] = weights * alike.before(weights)[own_label]
            break
        upper = weights * (places >> (bit - 1) & 1)
        lower = weights - upper
        pairs[0] += upper * alike.before(lower)[own_label]
        pairs[1] += lower * alike.before(upper)[own_label]
        order = (places >> (bit - 1)).argsort(stable=True)
    return pairs


def pooled_pairs(scores: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
    """The concordant, discordant and tied weight of the pairs of all rows."""
    scores, order = scores.sort()
    whole = Runs(torch.arange(len(order), device=order.device) == 0)
    weights = None if weights is None else weights[order].double()
    return weigh_pairs(scores, labels[order], weights, whole, len(order)).sum(1).double()
