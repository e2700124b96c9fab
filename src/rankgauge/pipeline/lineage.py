"""Trace names and expressions back to the stored columns that they are made of."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from rankgauge.config.settings import Settings
from rankgauge.pipeline.derived import sources_of
from rankgauge.pipeline.sql import columns_in
from rankgauge.runtime.errors import InputError


class Lineage:
    def __init__(
        self,
        tables: Sequence[Collection[str]],
        settings: Settings,
        rewritten: Mapping[str, str] | None = None,
    ) -> None:
        """`rewritten` maps expressions to those that replace them on Spark's executors."""
        self._namespaces, self._settings = [*tables, settings.columns], settings
        self._recipes = {**settings.columns, **(rewritten or {})}
        self._known = dict.fromkeys(name for names in self._namespaces for name in names)

    def steps(self, texts: Iterable[str]) -> list[str]:
        """These names and expressions, each after all that it is made of."""
        found: dict[str, None] = {}

        def add(text: str, within: tuple[str, ...]) -> None:
            if text in within:
                raise InputError(f"The column {text!r} is derived from itself. Use other columns.")
            if text not in found:
                for source in self._made_of(text):
                    add(source, (*within, text))
                found[text] = None

        for text in texts:
            add(text, ())
        return list(found)

    def _made_of(self, text: str) -> list[str]:
        if sum(text in names for names in self._namespaces) > 1:
            raise InputError(
                f"There is more than one column called {text!r}. Give the join a prefix, or the "
                "derived column another name."
            )
        if text in self._recipes:
            return sources_of(self._recipes[text], self._settings)
        return [] if text in self._known else columns_in(text, self._known)

    def stored_in(self, texts: Iterable[str]) -> list[str]:
        return [s for s in self.steps(texts) if s in self._known and s not in self._recipes]

    def expressions_in(self, texts: Iterable[str]) -> list[str]:
        return [s for s in self.steps(texts) if s not in self._known and s not in self._recipes]
