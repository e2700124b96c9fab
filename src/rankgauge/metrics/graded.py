"""Pair metrics for real labels, such as watch time."""

import math
from typing import Any

from rankgauge.columns.needs import Needs
from rankgauge.metrics.definition import AllPairs, PerGroup
from rankgauge.metrics.means import GroupValues, ratio
from rankgauge.metrics.pair import MIN_ROWS, WEIGHTING, use_custom_weights
from rankgauge.metrics.parameters import Choice, Count, Number
from rankgauge.metrics.sums import GradedSums, GroupSums, Outcome, PairCounter, PooledPairs
from rankgauge.runtime.errors import InputError

_NO_DISCORDANT_PAIR = "no pair is ordered against its labels, so the ratio has no denominator"


def _differing(sums: GradedSums | PooledPairs) -> Any:
    return sums.concordant + sums.discordant + sums.tied


def won_and_counted(sums: GradedSums | PooledPairs, ties: str, all_pairs: Any) -> tuple[Any, Any]:
    if ties == "strict":
        return sums.concordant, all_pairs
    return sums.concordant + sums.tied / 2, _differing(sums)


def _xauc(
    count: PairCounter, ties: str, sample_ratio: float | None, max_pairs: int | None, seed: int
) -> Outcome:
    def sample_size(rows: int) -> int | None:
        by_ratio = sample_ratio and max(int(sample_ratio * (rows * (rows - 1) // 2)), 1)
        size = int(min(by_ratio or rows, max_pairs or rows))
        return size if size < rows and rows > 2 else None

    sums = count(sample_size, seed)
    beside = None if sums.sampled is None else {"sampled_pairs": sums.sampled}
    won, counted = won_and_counted(sums, ties, sums.all_pairs)
    if not counted:
        among = "rows" if sums.sampled is None else "sampled rows"
        note = f"no two {among} differ in label" if sums.all_pairs else "there is only one row"
        return Outcome(math.nan, 0, note, beside=beside)
    return Outcome(won / counted, sums.rows, beside=beside)


def _pnr(count: PairCounter) -> Outcome:
    sums = count(lambda _: None, 0)
    if not sums.discordant:
        note = _NO_DISCORDANT_PAIR if _differing(sums) else "no two rows differ in label"
        return Outcome(math.nan, 0, note)
    return Outcome(sums.concordant / sums.discordant, sums.rows)


def _gxauc(group: GroupSums, ties: str, weighting: str, min_rows: int) -> GroupValues:
    sums, rows = group.graded_pairs(), group.rows
    won, counted = won_and_counted(sums, ties, rows * (rows - 1.0) / 2)
    left_out = [("no_pairs", counted == 0), ("min_rows", rows < min_rows)]
    groups = GroupValues(ratio(won, counted), rows, left_out)
    if weighting == "custom":
        use_custom_weights(groups, group)
    elif weighting != "uniform":
        named = {
            "impressions": sums.weight,
            "clicks": sums.positive_weight,
            "pairs": _differing(sums),
        }
        groups.weight_factors = [named[weighting]]
        left_out.append(("zero_weight", named[weighting] == 0))
        if sums.exponents is not None:
            groups.weight_exponents = sums.exponents * (2 if weighting == "pairs" else 1)
    return groups


def _without_denominator(_: float, discordant: float) -> str | None:
    return None if discordant else _NO_DISCORDANT_PAIR


def _gpnr(group: GroupSums) -> GroupValues:
    sums = group.graded_pairs()
    return GroupValues(
        ratio(sums.concordant, sums.discordant),
        group.rows,
        [("no_pairs", _differing(sums) == 0)],
        [sums.discordant],
        None if sums.exponents is None else 2 * sums.exponents,
        totals=sums.concordant,
        why_undefined=_without_denominator,
    )


def _xauc_needs(ties: str, sample_ratio: float | None, max_pairs: int | None, seed: int) -> Needs:
    if seed and sample_ratio is None and max_pairs is None:
        raise InputError("seed only matters to a sample. Set sample_ratio or max_pairs too.")
    return Needs(label="number", weights=ties == "half")


def _gxauc_needs(ties: str, weighting: str, min_rows: int) -> Needs:
    return Needs(label="binary" if weighting == "clicks" else "number", weights=ties == "half")


_TIES = Choice(
    "ties",
    "half",
    "half: pairs with equal labels are skipped, and equal scores count half. strict: all pairs "
    "count, and every tie is wrong.",
    ("half", "strict"),
)

XAUC = AllPairs(
    name="xauc",
    explanation="AUC for real labels: the share of pairs with different labels that the scores "
    "order alike. It is exact unless a sample of fewer pairs than there are rows is asked for.",
    parameters=(
        _TIES,
        Number("sample_ratio", None, "Sample this share of all pairs."),
        Count("max_pairs", None, "Sample at most this many pairs.", least=1),
        Count("seed", 0, "The sample's seed."),
    ),
    has_rela_impr=True,
    needs=_xauc_needs,
    compute=_xauc,
)
GXAUC = PerGroup(
    name="gxauc",
    explanation="The weighted mean of each group's exact XAUC, over the groups with a pair.",
    parameters=(_TIES, WEIGHTING, MIN_ROWS),
    has_rela_impr=True,
    needs=_gxauc_needs,
    takes_tensors=True,
    compute=_gxauc,
)
PNR = AllPairs(
    name="pnr",
    explanation="Pairs that the scores order like their labels, over pairs ordered the other way.",
    bounds=(0.0, math.inf),
    needs=Needs(label="number"),
    compute=_pnr,
)
GPNR = PerGroup(
    name="gpnr",
    explanation="PNR of the pairs within groups: both counts are summed over all groups.",
    bounds=(0.0, math.inf),
    weighs_pairs=True,
    is_ratio=True,
    needs=Needs(label="number"),
    takes_tensors=True,
    compute=_gpnr,
)
