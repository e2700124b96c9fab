"""`rankgauge metrics`."""

__lazy_modules__ = ["rankgauge.metrics.registry"]

import textwrap

from rankgauge.metrics.registry import REGISTRY


def list_metrics() -> None:
    """List every metric, with its definition and parameters."""
    for definition in REGISTRY.values():
        low, high = definition.bounds
        print(f"{definition.name}  ({low:g} to {high:g}, {definition.better} is better)")
        _indented(definition.explanation, 2)
        for parameter in definition.parameters:
            default = "" if parameter.default is None else f"={parameter.default}".lower()
            print(f"  {parameter.name}{default}")
            _indented(parameter.explanation, 6)
        print()
    print("Set parameters in the name: -m 'gauc(weighting=clicks, min_positives=5)'")


def _indented(text: str, spaces: int) -> None:
    print(textwrap.indent(textwrap.fill(text, 80 - spaces), " " * spaces))
