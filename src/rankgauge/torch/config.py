"""Metric objects from a TorchEasyRec configuration."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

import torchmetrics

from rankgauge.config.torcheasyrec import Block, Tower, read_towers
from rankgauge.runtime.errors import InputError, prefixed, unknown_name
from rankgauge.torch import classes
from rankgauge.torch.smoothing import DecayAUC, TrainMetricWrapper

_CLASSES: dict[str, Callable[..., torchmetrics.Metric]] = {
    "auc": classes.AUC,
    "grouped_auc": classes.GroupedAUC,
    "xauc": classes.XAUC,
    "grouped_xauc": classes.GroupedXAUC,
    "recall_at_k": classes.RecallAtK,
    "normalized_entropy": classes.NormalizedEntropy,
}


def from_config(
    text: str,
    *,
    task: str | None = None,
    stage: Literal["eval", "train"] | None = None,
    **options: Any,
) -> dict[str, torchmetrics.Metric]:
    """The `metrics` and `train_metrics` blocks of a text in protobuf's format, by name.

    A name is the block's, after "train_" under `train_metrics` and after "TOWER/" in a task tower.
    Where two would be equal, their parameters' values follow. Each metric has the attributes
    `grouping_key`, `label_name` and `task_bitmask`, which are None unless the text gives them.
    A metric applies its task's bitmask to the target, unless that is boolean.

    Args:
        text: Such blocks alone, or a whole pipeline file.
        task: Only this tower's metrics, without its name in front.
        stage: Only those under `metrics` ("eval") or under `train_metrics` ("train").
        options: Keywords of `torchmetrics.Metric`, such as `process_group`.

    >>> list(from_config('metrics { grouped_auc { grouping_key: "u" } } train_metrics { auc {} }'))
    ['grouped_auc', 'train_auc']
    """
    if not isinstance(text, str):
        raise InputError("from_config takes the configuration's text. Read the file first.")
    if stage not in (None, "eval", "train"):
        raise unknown_name("stage", stage, ("eval", "train"))
    with prefixed("The configuration"):
        towers = read_towers(text)
    if task is not None and task not in (names := [t.name for t in towers if t.name]):
        raise unknown_name("task", task, names)
    metrics = {}
    for tower in (tower for tower in towers if task in (None, tower.name)):
        prefix = f"{tower.name}/" if tower.name and not task else ""
        for name, block in _by_name(tower).items():
            if stage in (None, "train" if block.decay else "eval"):
                metrics[prefix + name] = _build(block, tower, options)
    return metrics


def _by_name(tower: Tower) -> dict[str, Block]:
    names = ["train_" * bool(block.decay) + block.name for block in tower.blocks]
    counts, named = Counter(names), dict[str, Block]()
    for name, block in zip(names, tower.blocks, strict=True):
        if counts[name] > 1:
            values = [block.grouping_key, *block.options.values(), *(block.decay or {}).values()]
            name = "_".join([name, *(str(value) for value in values if value is not None)])
        name = name.replace(".", "_")  # a ModuleDict refuses dots
        if named.setdefault(name, block) != block:
            raise InputError(f"Two different blocks would both be called {name}. Keep one.")
    return named


def _build(block: Block, tower: Tower, options: dict[str, Any]) -> torchmetrics.Metric:
    kind = DecayAUC if block.decay and block.name == "auc" else _CLASSES.get(block.name)
    metric = (
        kind(**block.options, **options) if kind else classes.SingleMetric(block.metric, **options)
    )
    outer = TrainMetricWrapper(metric, **block.decay) if block.decay else metric
    for module in (metric, outer):
        vars(module).update(
            grouping_key=block.grouping_key, label_name=tower.label, task_bitmask=tower.bitmask
        )
    return outer
