"""Metrics that add up what each row contributes. All sums are float64.

Values are computed from NumPy arrays or, without waiting for their device, from tensors.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.needs import Needs
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.pointwise import add_gaps, add_values
from rankgauge.metrics.definition import Distinct, PerRow
from rankgauge.metrics.libraries import as_float64, library_of, one_of_each_row
from rankgauge.metrics.parameters import Count, Flag, Number
from rankgauge.metrics.sums import Block, Outcome, Terms, Totals
from rankgauge.runtime.errors import InputError

_LEAST_PROBABILITY = 1e-15
_FACTORS_PER_LOGARITHM = 16  # their product cannot underflow

SAMPLING_RATE = Number(
    "negative_sampling_rate",
    None,
    "The share of negatives that the model was trained on. Scores are corrected for it.",
)
SCALE_PARAMETERS = (
    Flag("logits", False, "The scores are logits, not probabilities."),
    SAMPLING_RATE,
)


def probability_needs(logits: bool, negative_sampling_rate: float | None) -> Needs:
    return Needs(score="logit" if logits else "probability")


def probabilities(scores: Array, logits: bool, negative_sampling_rate: float | None) -> Array:
    """The scores as float64 probabilities in a new array, corrected for negative sampling."""
    chances = as_float64(scores)
    if logits:
        with np.errstate(over="ignore"):
            odds_against = library_of(scores).exp(-chances) / (negative_sampling_rate or 1)
        chances = 1 / (1 + odds_against)
    elif negative_sampling_rate is not None:
        chances /= chances + (1 - chances) / negative_sampling_rate
    return chances


def on_scale(scores: Array, **scale: Any) -> Array:
    """The scores as probabilities. An array that needs no conversion is returned as it is."""
    is_plain = isinstance(scores, np.ndarray) and not any(scale.values())
    return scores if is_plain else probabilities(scores, **scale)


def weighted_sum(block: Block, terms: Array) -> Any:
    xp = library_of(terms)
    if block.weights is None and terms.dtype == xp.uint8:
        return xp.count_nonzero(terms)
    if xp is np:
        return add_values(read_only(terms), block.weights)
    return (terms if block.weights is None else terms * block.weights).sum(dtype=xp.float64)


def _quotient(total: float, weight: float) -> float | str:
    return total / weight if weight else "there are no rows"


def _mean(block: Block, total: float) -> Totals:
    weight = len(block.labels) if block.weights is None else block.weights.sum()
    return Totals([total, weight], len(block.labels), _quotient)


def _terms(block: Block, a: Array, b: Array | None, weight: float) -> Terms:
    """The rows' weighted terms, from their unweighted ones. b is 1 if it is not given."""
    a = a.astype(np.float64, copy=False)
    b = np.ones(len(a)) if b is None else b.astype(np.float64, copy=False)
    if block.weights is None:
        return Terms(a, b, weight)
    return Terms(a * block.weights, b * block.weights, weight)


def _mean_of(term: Callable[..., Array], block: Block, **options: Any) -> Totals:
    with np.errstate(over="ignore"):
        return _mean(block, weighted_sum(block, term(block, **options)))


def _terms_of(term: Callable[..., Array], block: Block, totals: Totals, **options: Any) -> Terms:
    return _terms(block, term(block, **options), None, totals.sums[1])


def mean_over_rows(term: Callable[..., Array]) -> dict[str, Any]:
    """The keywords that make a `PerRow` metric the weighted mean of a term, with an interval."""
    return {"compute": partial(_mean_of, term), "row_terms": partial(_terms_of, term)}


def _likelihoods(block: Block, logits: bool, negative_sampling_rate: float | None) -> Array:
    limits = (_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if logits:  # 1 - p would lose the digits of a confident mistake
        shifted = as_float64(block.scores) + math.log(negative_sampling_rate or 1)
        return probabilities(shifted * (2.0 * block.labels - 1), True, None).clip(*limits)
    likelihoods = probabilities(block.scores, False, negative_sampling_rate)
    xp = library_of(likelihoods)
    xp.clip(likelihoods, *limits, out=likelihoods)
    xp.abs(xp.subtract(likelihoods, block.labels ^ 1, out=likelihoods), out=likelihoods)
    return likelihoods


def _summed_log_loss(block: Block, **scale: Any) -> Any:
    likelihoods, xp = _likelihoods(block, **scale), library_of(block.scores)
    if block.weights is None:  # logarithms are the cost, and that of a product is their sum
        whole = len(likelihoods) - len(likelihoods) % _FACTORS_PER_LOGARITHM
        products = likelihoods[:whole].reshape(_FACTORS_PER_LOGARITHM, -1).prod(0)
        likelihoods = xp.concatenate([products, likelihoods[whole:]])
    return -weighted_sum(block, xp.log(likelihoods))


def _log_loss(block: Block, **scale: Any) -> Totals:
    return _mean(block, _summed_log_loss(block, **scale))


def _log_loss_terms(block: Block, totals: Totals, **scale: Any) -> Terms:
    return _terms(block, -np.log(_likelihoods(block, **scale)), None, totals.sums[1])


def _constant_losses(positives: float, negatives: float, eta: float) -> tuple[float, float, float]:
    """The loss of always predicting the mean label: on a negative, on a positive, and in all."""
    rate = min(max(positives / (positives + negatives), eta), 1 - eta)
    on_negative, on_positive = -math.log1p(-rate), -math.log(rate)
    return on_negative, on_positive, positives * on_positive + negatives * on_negative


def _normalized(loss: float, positives: float, negatives: float, eta: float) -> float | str:
    if not positives or not negatives:
        return f"there are no {'negative' if positives else 'positive'} rows"
    return loss / _constant_losses(positives, negatives, eta)[2]


def _ne(block: Block, eta: float, **scale: Any) -> Totals:
    classes = (weighted_sum(block, block.labels), weighted_sum(block, block.labels ^ 1))
    sums = [_summed_log_loss(block, **scale), *classes]
    return Totals(sums, len(block.labels), partial(_normalized, eta=eta))


def _ne_needs(eta: float, **scale: Any) -> Needs:
    if eta >= 0.5 or 1 - eta == 1:
        raise InputError(f"eta must be at least 1e-16 and below 0.5, not {eta}.")
    return probability_needs(**scale)


def _ne_terms(block: Block, totals: Totals, eta: float, **scale: Any) -> Terms:
    # The mean label minimises the constant's loss, so its own noise has no first-order effect.
    *by_label, weight = _constant_losses(totals.sums[1], totals.sums[2], eta)
    losses = -np.log(_likelihoods(block, **scale))
    return _terms(block, losses, np.take(by_label, block.labels), weight)


def per_positive(total: float, positives: float) -> float | str:
    return total / positives if positives else "there are no positive rows"


def _pcoc(block: Block, **scale: Any) -> Totals:
    sums = [weighted_sum(block, on_scale(block.scores, **scale)), weighted_sum(block, block.labels)]
    return Totals(sums, len(block.labels), per_positive)


def _pcoc_terms(block: Block, totals: Totals, **scale: Any) -> Terms:
    return _terms(block, probabilities(block.scores, **scale), block.labels, totals.sums[1])


def _errors(loss: str, block: Block) -> Array:
    errors = as_float64(block.scores)
    errors -= block.labels
    getattr(library_of(errors), loss)(errors, out=errors)
    return errors


def _mean_gap(loss: str, block: Block) -> Totals:
    if not isinstance(block.scores, np.ndarray):
        return _mean_of(partial(_errors, loss), block)
    columns = (read_only(block.labels), read_only(block.scores), block.weights)
    return _mean(block, add_gaps(*columns, loss == "square"))


def _mean_error(loss: str) -> dict[str, Any]:
    return mean_over_rows(partial(_errors, loss)) | {"compute": partial(_mean_gap, loss)}


def _correct(block: Block, threshold: float | None, top_k: int | None, **scale: Any) -> Array:
    scores = block.scores
    if scores.ndim == 1:
        if top_k is not None:
            raise InputError("top_k needs a score for each class in each row. Set threshold.")
        # 0.5 is exact in every type. Another threshold must not be rounded to the scores'.
        scores = (on_scale if threshold is None else probabilities)(scores, **scale)
        right: Array = (scores > (0.5 if threshold is None else threshold)) == block.labels
        return right.view(library_of(right).uint8)  # type: ignore[no-any-return]
    if threshold is not None or scale["negative_sampling_rate"]:
        raise InputError("With a score for each class, accuracy only takes top_k.")
    own = one_of_each_row(scores, block.labels)
    places = as_float64((top_k or 1) - (scores > own).sum(1))
    places /= (scores == own).sum(1)
    return places.clip(0, 1)


def _accuracy_needs(
    threshold: float | None, top_k: int | None, logits: bool, negative_sampling_rate: float | None
) -> Needs:
    if threshold is not None and top_k is not None:
        raise InputError("accuracy takes threshold, or top_k for a score matrix, but not both.")
    if logits and threshold is not None and not 0 < threshold < 1:
        raise InputError("With logits, threshold is still a probability. Give one between 0 and 1.")
    # A threshold of the caller's own may be on any scale; the default one is a probability.
    any_scale = logits or (threshold is not None and negative_sampling_rate is None)
    return Needs(label="class", score="logit" if any_scale else "probability", matrix="either")


def _unique_ratio(distinct: int, rows: int) -> Outcome:
    return Outcome(distinct / rows, rows)


_of_probabilities = partial(
    PerRow,
    parameters=SCALE_PARAMETERS,
    bounds=(0.0, math.inf),
    better="lower",
    needs=probability_needs,
    takes_tensors=True,
)
_of_errors = partial(
    PerRow,
    bounds=(0.0, math.inf),
    better="lower",
    needs=Needs(label="number", score="number"),
    is_light=True,
    takes_tensors=True,
)

LOG_LOSS = _of_probabilities(
    name="log_loss",
    explanation="The mean of -ln(the probability given to the label), with probabilities clipped "
    "to [1e-15, 1 - 1e-15].",
    compute=_log_loss,
    row_terms=_log_loss_terms,
)
NE = _of_probabilities(
    name="ne",
    explanation="Normalized entropy: the log loss over that of always predicting the mean label.",
    parameters=(
        *SCALE_PARAMETERS,
        Number("eta", _LEAST_PROBABILITY, "The mean label is kept this far from 0 and 1."),
    ),
    is_ratio=True,
    needs=_ne_needs,
    compute=_ne,
    row_terms=_ne_terms,
)
PCOC = _of_probabilities(
    name="pcoc",
    explanation="Predicted over actual clicks: the summed probabilities over the summed labels.",
    better="nearer to 1",
    is_ratio=True,
    is_light=True,
    compute=_pcoc,
    row_terms=_pcoc_terms,
)
MAE = _of_errors(name="mae", explanation="The mean absolute error.", **_mean_error("abs"))
MSE = _of_errors(name="mse", explanation="The mean squared error.", **_mean_error("square"))
ACCURACY = PerRow(
    name="accuracy",
    explanation="The share of rows whose label is predicted. In a score matrix, a tie at the "
    "cut-off counts by its chance of being inside.",
    parameters=(
        Number("threshold", None, "Higher scores predict a positive; 0.5 if not given.", False),
        Count("top_k", None, "For a score matrix, the classes that count; 1 if not given.", 1),
        *SCALE_PARAMETERS,
    ),
    needs=_accuracy_needs,
    takes_tensors=True,
    **mean_over_rows(_correct),
)
UNIQUE_RATIO = Distinct(
    name="unique_ratio",
    explanation="Distinct rows over all rows of a matrix of semantic-ID codes, which is given as "
    "the score. It needs no label.",
    needs=Needs(label="none", matrix="either", weights=False),
    compute=_unique_ratio,
)
