"""A seeded click log whose true AUC and GAUC are known.

Half of the users click seven times as often as the others. A model's score is normal noise, plus
its `signal` on clicked rows, plus its `user_bias` for the keen users. The bias lifts AUC and does
nothing for any one user's ranking.
"""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from rankgauge._types import Array
from rankgauge.runtime.errors import InputError, unknown_name

Sizes = Literal["even", "uneven", "zipf", "dominant"]

_RELATIVE_CLICK_RATES = np.array([0.25, 1.75])


@dataclass(frozen=True)
class _Model:
    signal: float
    user_bias: float

    def chance_above(self, keener_by: int) -> float:
        """The chance that a clicked row outscores an unclicked one. Noises differ by N(0, 2)."""
        return (1 + math.erf((self.signal + self.user_bias * keener_by) / 2)) / 2


_MODELS = {"base": _Model(signal=0.5, user_bias=2.0), "new": _Model(signal=0.75, user_bias=0.0)}


@dataclass(frozen=True)
class SimulatedLog:
    columns: dict[str, Array]
    """`user_id`, `is_click`, and the scores `base` and `new`. `evaluate` takes it as a source."""
    truth: dict[str, dict[str, float]]
    """By model, then "auc" or "gauc": the value that a growing log converges to."""


def simulate(
    rows: int = 200_000,
    users: int = 5_000,
    *,
    sizes: Sizes = "even",
    contiguous: bool = False,
    click_rate: float = 0.15,
    seed: int = 0,
) -> SimulatedLog:
    """Simulate a log on which `base` has the higher AUC and `new` the higher GAUC.

    Args:
        rows: The number of impressions.
        users: The number of users. Each has at least one row, and a random 64-bit id.
        sizes: Users have equally many rows ("even"); or the k-th has rows in proportion to
            1/sqrt(k) ("uneven") or to 1/k ("zipf"); or one has half of the rows ("dominant").
        contiguous: Keep each user's rows together instead of shuffling them.
        click_rate: The mean of the users' click rates, up to 0.5.
        seed: The same seed gives the same log.

    >>> round(simulate(1_000, 10).truth["new"]["gauc"], 4)
    0.7021
    """
    if not 1 <= users <= rows:
        raise InputError(f"users must be between 1 and rows ({rows:,}), not {users:,}.")
    if not 0 < click_rate <= 0.5:
        raise InputError(f"click_rate must be above 0 and at most 0.5, not {click_rate}.")
    random = np.random.default_rng(seed)
    user_of_row = np.repeat(np.arange(users, dtype=np.uint32), _group_sizes(rows, users, sizes))
    if not contiguous:
        random.shuffle(user_of_row)
    keen = (user_of_row % 2).astype(np.uint8)
    rates = click_rate * _RELATIVE_CLICK_RATES
    clicked = random.random(rows, np.float32) < rates.astype(np.float32)[keen]
    ids = random.choice(2**63 - 1, users, replace=False)
    columns = {"user_id": ids[user_of_row], "is_click": clicked.astype(np.int8)}
    for name, model in _MODELS.items():
        logits = random.standard_normal(rows, np.float32) - np.float32(2)
        logits += np.float32(model.signal) * clicked + np.float32(model.user_bias) * keen
        columns[name] = 1 / (1 + np.exp(-logits))
    rows_by_kind = np.array([1 - keen.mean(), keen.mean()])
    truth = {name: _truth(model, rows_by_kind, rates) for name, model in _MODELS.items()}
    return SimulatedLog(columns, truth)


def _group_sizes(rows: int, users: int, sizes: Sizes) -> Array:
    if sizes not in get_args(Sizes):
        raise unknown_name("sizes", sizes, get_args(Sizes))
    shares = 1 / np.arange(1, users + 1) ** {"uneven": 0.5, "zipf": 1}.get(sizes, 0)
    if sizes == "dominant":
        shares[0] = max(users - 1, 1)
    ends = np.cumsum(shares)
    extra_rows: Array = np.diff(np.rint(ends / ends[-1] * (rows - users)), prepend=0)
    return (extra_rows + 1).astype(np.int64)


def _truth(model: _Model, rows_by_kind: Array, rates: Array) -> dict[str, float]:
    pairs = np.outer(rows_by_kind * rates, rows_by_kind * (1 - rates))
    won = sum(pairs[i, j] * model.chance_above(i - j) for i in (0, 1) for j in (0, 1))
    return {"auc": float(won / pairs.sum()), "gauc": model.chance_above(0)}
