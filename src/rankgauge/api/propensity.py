"""`position_propensity`, which estimates propensities on their own."""

from collections.abc import Sequence
from typing import Any, Literal

from rankgauge._types import Missing
from rankgauge.config.settings import load_settings
from rankgauge.evaluation.propensity import check_estimate, estimate_propensities
from rankgauge.pipeline.loading import Reading
from rankgauge.pipeline.log import WholeLog
from rankgauge.pipeline.plan import Stage, check_plan
from rankgauge.report.propensities import Propensities


def position_propensity(
    source: Any,
    *,
    label: str,
    position: str,
    query: str | Sequence[str] = (),
    item: str | Sequence[str] = (),
    method: Literal["em", "ctr"] = "em",
    where: str | Sequence[str] = (),
    top_examination: float = 1.0,
    min_clicks: int = 50,
    missing: Missing = "error",
    header: str | Sequence[str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> Propensities:
    """Estimate each position's chance of being examined. `evaluate` takes it as `propensity`.

    Args:
        source, header, separator, encoding: As for `evaluate`.
        label: The column of clicks.
        position: The column of positions. The smallest is the top.
        query, item: For "em": the columns on which relevance depends.
        method: "em" fits the position-based click model on the (query, item) pairs that were
            seen at several positions, by a likelihood that is conditional on each pair's clicks;
            the usual EM's is not. "ctr" is the click rate by position, which is right only on
            randomly ordered traffic.
        where: The rows to estimate from. For "ctr" it must select that traffic.
        top_examination: The top position's propensity, which clicks cannot reveal.
        min_clicks: A position with fewer clicks is pooled with the next ones.
        missing: "drop" leaves out rows with a NaN or null.
    """
    estimate: dict[str, Any] = {"method": method, "query": query, "item": item, "where": where}
    estimate |= {"top_examination": top_examination, "min_clicks": min_clicks}
    keywords = {"label": label, "position": position, "propensity": estimate, "missing": missing}
    text_options = {"header": header, "separator": separator, "encoding": encoding}
    settings = load_settings(None, keywords | text_options)
    check_estimate(settings.propensity)
    stage = Stage(None, settings.label, [], [], [], None)
    check_plan(settings)
    return estimate_propensities(WholeLog(Reading(source, settings, [stage])), stage, settings)
