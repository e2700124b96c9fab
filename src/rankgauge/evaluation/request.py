"""Settings resolved into objectives, and checked for meaning before any data is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rankgauge.columns.needs import NAMED_COLUMN, PROPENSITY
from rankgauge.config.settings import Objective, Settings, listed
from rankgauge.metrics.definition import Metric, Metrics, per_group_among
from rankgauge.metrics.pointwise import SAMPLING_RATE
from rankgauge.metrics.registry import parse_metric
from rankgauge.pipeline.plan import Stage
from rankgauge.pipeline.sampling import rates_of
from rankgauge.runtime.errors import InputError, unknown_name

COMBINED = "combined"
OTHER_DEFAULTS = {
    "score matrix": {"auc": "multiclass_auc", "gauc": "multiclass_gauc"},
    "real labels": {"auc": "xauc", "gauc": "gxauc"},
}


@dataclass(frozen=True)
class Task:
    """One objective: its rows and columns, and what to compute on them."""

    stage: Stage
    metrics: list[Metric]
    metrics_are_default: bool
    share: float | None

    @property
    def per_group_metrics(self) -> Metrics:
        return per_group_among(self.metrics)

    @property
    def extra_columns(self) -> list[str]:
        """The keys of the metrics' extra columns."""
        return list(dict.fromkeys(key for metric in self.metrics for key in metric.needs.columns))


@dataclass(frozen=True)
class Request:
    settings: Settings
    models: list[str]
    tasks: list[Task]
    breakdowns: list[list[str]]

    @property
    def has_chance_levels(self) -> bool:
        """Whether chance levels are known. A log of candidates lacks the catalogue they need."""
        return self.settings.missing != "unranked"


def check_request(settings: Settings) -> Request:
    objectives = _objectives(settings)
    scores = _scores(settings, objectives)
    bind_metrics(listed(settings.metrics), settings)  # also if every objective has its own
    if not 0.5 <= settings.confidence < 1:
        raise InputError(
            f"confidence must be at least 0.5 and below 1, as in 0.95, not {settings.confidence}."
        )
    for rate in rates_of(settings).values():
        SAMPLING_RATE.check(rate)
    cluster = _distinct("cluster", listed(settings.cluster))
    tasks = []
    for name, objective in objectives.items():
        own = objective or Objective(label="")
        group = _distinct("group", listed(settings.group if own.group is None else own.group))
        asked = settings.metrics if own.metrics is None else own.metrics
        texts = _usual_metrics(settings, group) if asked is None else listed(asked)
        if not texts:
            raise InputError("metrics is empty. Give at least one name.")
        metrics = bind_metrics(_distinct("metrics", texts), settings)
        keys = (key for metric in metrics for key in metric.needs.columns if key != PROPENSITY)
        stage = Stage(
            name=name,
            label=objective.label if objective else settings.label,
            scores=[by_objective[name] for by_objective in scores.values()],
            group=group,
            where=listed(own.where),
            after=own.after,
            cluster=cluster or (group[:1] if settings.intervals else []),
            extras=[key.removeprefix(NAMED_COLUMN) for key in keys],
        )
        tasks.append(Task(stage, metrics, asked is None, own.share))
        _check_task(tasks[-1], settings)
    _check_everything_is_used(tasks, settings)
    breakdowns = [_distinct("by", columns) for columns in settings.breakdowns()]
    _distinct("by", [", ".join(sorted(columns)) for columns in breakdowns])
    if not all(breakdowns):
        raise InputError("by holds an empty list. Name the columns to cross, or leave it out.")
    return Request(settings, list(scores), tasks, breakdowns)


def reported_metrics(tasks: Sequence[Task]) -> dict[str | None, list[Metric]]:
    """The metrics by objective. The combined one has those common to all that have a share."""
    metrics = {task.stage.name: task.metrics for task in tasks}
    if shared := [task.metrics for task in tasks if task.share is not None]:
        metrics[COMBINED] = [m for m in shared[0] if all(m in other for other in shared)]
        if not metrics[COMBINED]:
            raise InputError("The objectives with a share have no metric in common. Give them one.")
    return metrics


def bind_metrics(texts: list[str], settings: Settings) -> list[Metric]:
    """Parses the metrics, with some settings as the defaults of their parameters."""
    defaults = {
        "weighting": None if settings.group_weight is None else "custom",
        "logits": settings.logits,
        "negative_sampling_rate": None if rates_of(settings) else settings.negative_sampling_rate,
    }
    return [parse_metric(text, defaults) for text in texts]


def _usual_metrics(settings: Settings, group: list[str]) -> list[str]:
    texts = ["auc", "gauc"] if group else ["auc"]
    if settings.propensity is not None:
        texts.append("debiased_gauc")
    if settings.logits or settings.negative_sampling_rate is not None:
        texts += ["log_loss", "ne", "pcoc"]
    return texts


def _objectives(settings: Settings) -> dict[str | None, Objective | None]:
    if not settings.objectives:
        return {None: None}
    if settings.label is not None:
        raise InputError("Each objective has its own label. Set label or objectives, not both.")
    earlier: list[str] = []
    for name, objective in settings.objectives.items():
        if name == COMBINED:
            raise InputError(
                f"The name {COMBINED!r} is taken by the objectives' mean. Pick another."
            )
        if objective.after is not None and objective.after not in earlier:
            raise unknown_name(
                f"earlier objective for {name} to come after:", objective.after, earlier
            )
        if objective.share is not None and not 0 < objective.share < math.inf:
            raise InputError(f"The share of {name} must be above 0, not {objective.share}.")
        earlier.append(name)
    return dict(settings.objectives.items())


def _scores(
    settings: Settings, objectives: dict[str | None, Objective | None]
) -> dict[str, dict[str | None, str]]:
    """The score columns, by model and then by objective."""
    if settings.models and settings.score is not None:
        raise InputError("score and models both name the models. Set one of them.")
    models = settings.models or {name: name for name in _distinct("score", listed(settings.score))}
    if not models:
        raise InputError("No scores are named. Set score to a column, or to one for each model.")
    scores: dict[str, dict[str | None, str]] = {}
    for model, given in models.items():
        if isinstance(given, str):
            scores[model] = dict.fromkeys(objectives, given)
            continue
        for name in given:
            if name not in objectives:
                raise unknown_name(f"objective in model {model}:", name, settings.objectives)
        for lacking in (objective for objective in objectives if objective not in given):
            raise InputError(f"Model {model} has no score for the objective {lacking}. Name one.")
        scores[model] = dict(given.items())
    return scores


def _check_task(task: Task, settings: Settings) -> None:
    for metric in task.metrics:
        needs, name = metric.needs, metric.text
        if needs.label != "none" and task.stage.label is None:
            raise InputError(f"{name} needs labels. Set label to a column.")
        if needs.groups and not task.stage.group:
            raise InputError(f"{name} needs groups. Set group to a column such as user id.")
        if needs.group_weights and settings.group_weight is None:
            raise InputError(f"{name} needs each group's weight. Set a group weight column.")
        if metric.options.get("negative_sampling_rate") and rates_of(settings):
            raise InputError(
                f"{name} would correct scores that the setting negative_sampling_rate has "
                "corrected by column. Give the rate in one of the two places."
            )
        if PROPENSITY in needs.columns and settings.propensity is None:
            raise InputError(f"{name} needs each position's chance to be examined. Set propensity.")
        if not needs.weights and settings.half_life is not None:
            raise InputError(
                f"{name} has no meaning with row weights, and so none with time decay. Ask for it "
                "in a call without half_life."
            )


def _check_everything_is_used(tasks: list[Task], settings: Settings) -> None:
    metrics = [metric for task in tasks for metric in task.metrics]
    options = [metric.options for metric in metrics]
    reads_probabilities = any("logits" in o for o in options) or bool(rates_of(settings))
    users = {
        "group_weight": ("gauc", any(metric.needs.group_weights for metric in metrics)),
        "logits": ("log_loss", reads_probabilities),
        "negative_sampling_rate": ("log_loss", reads_probabilities),
        "propensity": (
            "debiased_gauc",
            any(PROPENSITY in metric.needs.columns for metric in metrics),
        ),
        "session_gap": ("gauc", any(metric.needs.groups for metric in metrics)),
    }
    for setting, (example, used) in users.items():
        given = getattr(settings, setting)
        if given is not None and given is not False and not used:
            raise InputError(
                f"None of the metrics uses {setting}. Ask for one that does, such as {example}, "
                "or leave it out."
            )


def _distinct(setting: str, names: list[str]) -> list[str]:
    for at, name in enumerate(names):
        if name in names[:at]:
            raise InputError(f"{setting} lists {name!r} twice. Give each name once.")
    return names
