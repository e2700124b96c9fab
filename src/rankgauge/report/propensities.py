"""What `position_propensity` returns."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
from rich.console import RenderableType

from rankgauge.report import terminal
from rankgauge.stats.propensity import Fit


class Propensities(Mapping[float, float]):
    """A mapping from position to its chance of being examined. It prints with its counts."""

    def __init__(self, positions: list[float], fit: Fit) -> None:
        self._by_position: dict[float, float] = dict(
            zip(positions, fit.propensities.tolist(), strict=True)
        )
        self._fit = fit

    def __getitem__(self, position: float) -> float:
        return self._by_position[position]

    def __iter__(self) -> Iterator[float]:
        return iter(self._by_position)

    def __len__(self) -> int:
        return len(self._by_position)

    def to_dicts(self) -> list[dict[str, Any]]:
        """For each position: its propensity, the rows and clicks it rests on, and its pool."""
        fit = self._fit
        return [
            {
                "position": position,
                "propensity": chance,
                "rows": int(fit.rows[at]),
                "clicks": int(fit.clicks[at]),
                "pool": int(fit.pools[at]),
            }
            for at, (position, chance) in enumerate(self.items())
        ]

    def to_polars(self) -> pl.DataFrame:
        return pl.DataFrame(self.to_dicts(), infer_schema_length=None)

    def __rich__(self) -> RenderableType:
        return terminal.render_propensities(self.to_dicts())

    def __repr__(self) -> str:
        return terminal.as_text(self)
