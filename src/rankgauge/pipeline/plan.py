"""Which columns and expressions an evaluation takes from its log."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from rankgauge.config.settings import Estimate, LabelRule, Settings, listed
from rankgauge.io.opening import Listed, lists_among
from rankgauge.pipeline.derived import check_derived, sources_of
from rankgauge.pipeline.sql import possible_names
from rankgauge.pipeline.times import check_timezone, seconds_in
from rankgauge.runtime.errors import InputError


@dataclass(frozen=True)
class Stage:
    """The rows and columns of one objective."""

    name: str | None
    label: str | LabelRule | None
    scores: list[str]
    group: list[str]
    where: list[str]
    after: str | None
    cluster: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    """The columns that the metrics' parameters name."""


def check_plan(settings: Settings) -> None:
    if settings.timezone != "UTC":
        check_timezone(settings.timezone)
    if settings.time_unit is not None and settings.time is None:
        raise InputError("time_unit describes the time column. Set time, or leave the unit out.")
    for setting in ("half_life", "session_gap"):
        if (span := getattr(settings, setting)) is not None:
            seconds_in(setting, span)
            if settings.time is None:
                raise InputError(f"{setting} needs each row's time. Set time to a column.")
    if isinstance(settings.propensity, dict | Estimate) and settings.position is None:
        raise InputError("Propensities by position need each row's. Set position to a column.")
    for name, derived in settings.columns.items():
        if not isinstance(derived, str):
            check_derived(name, derived, settings)


def words_in(texts: Iterable[str], settings: Settings) -> list[str]:
    """All that may be a column's name in these texts, or in the derived columns among them."""
    waiting, words = list(texts), dict[str, None]()
    while waiting:
        text = waiting.pop(0)
        for word in (word for word in possible_names(text) if word not in words):
            words[word] = None
            if word in settings.columns:
                waiting += sources_of(settings.columns[word], settings)
    return list(words)


def words_of_labels(settings: Settings) -> list[str]:
    labels = [settings.label, *(objective.label for objective in settings.objectives.values())]
    texts = (label.positive if isinstance(label, LabelRule) else label for label in labels)
    return words_in(filter(None, texts), settings)


def choosing_rows(settings: Settings, stages: list[Stage]) -> list[str]:
    """The names and expressions that can drop a row, or separate it from the rest of its group."""
    texts = listed(settings.where)
    texts += [text for entry in settings.breakdowns() for text in entry]
    for stage in stages:
        texts += stage.where
        texts += listed(stage.label.negative) if isinstance(stage.label, LabelRule) else []
    return texts


def named_in(settings: Settings, stages: list[Stage]) -> list[str]:
    """Every name or expression, apart from those inside derived columns."""
    texts = [settings.weight, settings.group_weight, settings.time, settings.position]
    texts += choosing_rows(settings, stages)
    texts += [key for join in settings.join for key in listed(join.on)]
    propensity = settings.propensity
    if isinstance(propensity, Estimate):
        texts += [*listed(propensity.query), *listed(propensity.item), *listed(propensity.where)]
    elif isinstance(propensity, str):
        texts.append(propensity)
    for stage in stages:
        label = stage.label.positive if isinstance(stage.label, LabelRule) else stage.label
        texts += [label, *stage.scores, *stage.group, *stage.cluster, *stage.extras]
    return [text for text in texts if text is not None]


def lists_of_labels(log: Listed, settings: Settings) -> list[str]:
    """The columns of lists that labels are made of."""
    return lists_among(log, words_of_labels(settings))
