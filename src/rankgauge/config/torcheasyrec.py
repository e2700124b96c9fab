"""The metrics in a TorchEasyRec configuration, which is in protobuf's text format."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from rankgauge.runtime.errors import InputError, unknown_name

_BLOCKS = {
    "auc": {"thresholds": "UINT32"},
    "multiclass_auc": {"thresholds": "UINT32", "average": "STRING"},
    "grouped_auc": {"grouping_key": "STRING"},
    "xauc": {"sample_ratio": "DOUBLE", "max_pairs": "UINT64", "in_batch": "BOOL", "ties": "STRING"},
    "grouped_xauc": {"grouping_key": "STRING", "max_pairs_per_group": "UINT64", "ties": "STRING"},
    "recall_at_k": {"top_k": "UINT32", "k": "UINT32"},
    "normalized_entropy": {"eta": "DOUBLE"},
    "mean_absolute_error": {},
    "mean_squared_error": {},
    "accuracy": {"threshold": "DOUBLE", "top_k": "UINT32"},
}
_SECTIONS = {"metrics": {}, "train_metrics": {"decay_rate": "DOUBLE", "decay_step": "UINT32"}}
_DECAY = {"decay_rate": 0.9, "decay_step": 100}
_NAMES = {
    "grouped_auc": "uauc",
    "grouped_xauc": "gxauc",
    "normalized_entropy": "ne",
    "mean_absolute_error": "mae",
    "mean_squared_error": "mse",
}
_TASKS = ("task_towers", "task_configs")
_TASK_FIELDS = {"tower_name": "name", "task_name": "name", "label_name": "label"}
_TOP_K = 5
_CLOSING = {"{": "}", "<": ">", "[": "]"}
# In TOML, an equals sign comes before a brace.
_START_OF_BLOCK = re.compile(r"^\s*\w+\s*:?\s*\{|metrics\s*:?\s*\[?\s*[{<]", re.MULTILINE)


@dataclass
class Block:
    """One metric's block in the configuration."""

    name: str
    options: dict[str, Any]
    grouping_key: str | None
    decay: dict[str, Any] | None
    """The decay rate and step of a block under `train_metrics`; None elsewhere."""

    @property
    def metric(self) -> str:
        """The metric as `evaluate` takes it. A log has no batches, and needs no group sampled."""
        options = {
            name: value
            for name, value in self.options.items()
            if name not in ("in_batch", "max_pairs_per_group")
            and not (self.options.get("in_batch") and name != "ties")
        }
        if self.name == "recall_at_k":
            return f"recall@{options['top_k']}(average=micro)"
        listed = ", ".join(f"{name}={value}" for name, value in options.items())
        return _NAMES.get(self.name, self.name) + (f"({listed})" if listed else "")


@dataclass
class Tower:
    """One task, or the whole model if it has no towers."""

    name: str | None = None
    label: str | None = None
    bitmask: int | None = None
    """The task's bits. A row is positive if its label column has any of them."""
    blocks: list[Block] = field(default_factory=list)

    @property
    def label_expression(self) -> str | None:
        """The label as SQL. Polars and Spark both read a name in backticks."""
        if self.bitmask is None or self.label is None:
            return self.label
        return f"(`{self.label}` & {self.bitmask}) > 0"


def is_pipeline_config(text: str) -> bool:
    return bool(_START_OF_BLOCK.search(text))


def read_towers(text: str) -> list[Tower]:
    """The towers that have metrics. Everything else in the text is skipped, whatever its names."""
    try:
        from google.protobuf import text_format
    except ImportError:
        raise InputError(
            "Reading a TorchEasyRec configuration takes the protobuf package."
        ) from None
    towers, labels = [Tower()], list[str]()
    try:
        tokens = text_format.Tokenizer(text.removeprefix("\ufeff").splitlines())
        _walk(tokens, "", towers[0], towers, labels)
    except text_format.ParseError as error:
        raise InputError(f"Cannot read the configuration, at line {error}") from None
    towers[0].label = labels[0] if labels else None
    for tower in towers[1:]:
        tower.name = tower.name or tower.label
    names = [tower.name for tower in towers[1:] if tower.blocks]
    if None in names or len(set(names)) < len(names):
        raise InputError(
            "Each task needs a tower_name of its own, or under task_configs a task_name."
        )
    if not any(tower.blocks for tower in towers):
        raise InputError("The configuration has no block such as metrics { auc {} }.")
    return [tower for tower in towers if tower.blocks]


def _walk(tokens: Any, end: str, tower: Tower, towers: list[Tower], labels: list[str]) -> None:
    """Collects towers by following brackets. Protobuf's parser would need each model's schema."""
    while not (tokens.TryConsume(end) if end else tokens.AtEnd()):
        name = tokens.ConsumeIdentifier()
        tokens.TryConsume(":")
        for _ in _each_value(tokens):
            if name in _SECTIONS:
                tower.blocks += _read_section(name, tokens)
            elif (opening := tokens.token) in ("{", "<"):
                tokens.NextToken()
                towers += [Tower()] * (name in _TASKS)
                inner = towers[-1] if name in _TASKS else tower
                _walk(tokens, _CLOSING[opening], inner, towers, labels)
            elif name == "task_bitmask" and tower is not towers[0]:
                tower.bitmask = _read_bitmask(tokens)
            elif not tokens.token.startswith(("'", '"')):
                if not re.fullmatch(r"[\w.+-]+", tokens.token):
                    raise tokens.ParseError(f"Expected a value for {name}.")
                tokens.NextToken()
            elif name == "label_fields":
                labels.append(tokens.ConsumeString())
            elif name in _TASK_FIELDS and tower is not towers[0]:
                setattr(tower, _TASK_FIELDS[name], tokens.ConsumeString())
            else:
                tokens.ConsumeByteString()
        _ = tokens.TryConsume(",") or tokens.TryConsume(";")


def _read_bitmask(tokens: Any) -> int:
    bitmask: int = tokens.ConsumeInteger()
    if not 0 <= bitmask < 2**63:
        raise InputError(
            f"task_bitmask is {bitmask}, but labels are signed 64-bit integers. Give a mask from 0 "
            "to 2^63 - 1."
        )
    return bitmask


def _each_value(tokens: Any) -> Iterator[None]:
    if not tokens.TryConsume("["):
        yield
        return
    while not tokens.TryConsume("]"):
        yield
        tokens.TryConsume(",")


def _read_section(section: str, tokens: Any) -> list[Block]:
    from google.protobuf import text_format

    words, depth = list[str](), 0
    while not words or depth:
        if tokens.AtEnd():
            raise tokens.ParseError(f"The block {section} is not closed.")
        words.append(tokens.token)
        depth += (tokens.token in _CLOSING) - (tokens.token in _CLOSING.values())
        tokens.NextToken()
    try:
        message = text_format.Parse(" ".join([section, *words]), _schema()())
    except text_format.ParseError as error:
        raise _explained(section, str(error)) from None
    fields = {kind.name: value for kind, value in getattr(message, section).ListFields()}
    decay = {name: fields.pop(name, default) for name, default in _DECAY.items()}
    if not fields:
        raise InputError(f"A {section} block names no metric. Write one in it, as in auc {{}}.")
    return [
        _block(
            name, {k.name: v for k, v in block.ListFields()}, decay if _SECTIONS[section] else None
        )
        for name, block in fields.items()
    ]


def _explained(section: str, problem: str) -> InputError:
    if unknown := re.search(r'Message type "(\w+)" has no field named "(.*)"', problem):
        inside, name = unknown.groups()
        if inside in _BLOCKS:
            return unknown_name(f"{inside} parameter", name, _BLOCKS[inside])
        return unknown_name(f"metric under {section}:", name, [*_BLOCKS, *_SECTIONS[section]])
    return InputError(f"Cannot read a {section} block: {problem.partition(' : ')[2]}")


def _block(name: str, options: dict[str, Any], decay: dict[str, Any] | None) -> Block:
    if name == "recall_at_k":
        if len(options) > 1:
            raise InputError("recall_at_k has both top_k and k, which mean the same. Keep one.")
        options = {"top_k": next(iter(options.values()), _TOP_K)}
    if name == "accuracy":  # a file may spell out both defaults
        options = {
            k: v for k, v in options.items() if (k, v) not in (("top_k", 1), ("threshold", 0.5))
        }
    return Block(name, options, options.pop("grouping_key", None), decay)


@cache
def _schema() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    def of_messages(names: Mapping[str, Any]) -> dict[str, str]:
        return dict.fromkeys(names, "MESSAGE")

    sections = {name: of_messages(_BLOCKS) | own for name, own in _SECTIONS.items()}
    schema = descriptor_pb2.FileDescriptorProto(name="metrics.proto", syntax="proto2")
    for name, fields in (_BLOCKS | sections | {"config": of_messages(_SECTIONS)}).items():
        message = schema.message_type.add(name=name)
        for number, (field_name, kind) in enumerate(fields.items(), 1):
            added = message.field.add(name=field_name, number=number, type=f"TYPE_{kind}")
            if kind == "MESSAGE":
                added.type_name = f".{field_name}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("config"))


def as_settings(towers: list[Tower], given: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of an evaluation. `given` are those that will override them.

    An objective has one group key, so a task with several gets an objective for each.
    """
    if "label" in given and len(towers) > 1:
        names = ", ".join(str(tower.name) for tower in towers)
        raise InputError(f"Each of the tasks {names} has its own label_name. Leave label out.")
    objectives: dict[str, dict[str, Any]] = {}
    for tower in towers:
        blocks = [block for block in tower.blocks if not block.decay] or tower.blocks
        keys = [None if "group" in given else block.grouping_key for block in blocks]
        first_key = next(filter(None, keys), None)
        label = given.get("label", tower.label_expression)
        for block, key in zip(blocks, keys, strict=True):
            name = tower.name or (label if isinstance(label, str) else "label")
            name += f" by {key}" if key not in (None, first_key) and "metrics" not in given else ""
            entry = objectives.setdefault(name, {"label": label, "group": key or first_key})
            if "metrics" not in given and block.metric not in entry.setdefault("metrics", []):
                entry["metrics"].append(block.metric)
    entries = {name: {k: v for k, v in entry.items() if v} for name, entry in objectives.items()}
    if len(entries) == 1 and towers[0].name is None:
        return next(iter(entries.values()))
    for name in (name for name, entry in entries.items() if "label" not in entry):
        raise InputError(f"The objective {name!r} has no label. Set label, or label_name.")
    return {"objectives": entries}
