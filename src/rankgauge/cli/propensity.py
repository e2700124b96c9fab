"""`rankgauge propensity`."""

__lazy_modules__ = ["rankgauge.api.propensity"]

from typing import Annotated, Any

from typer import Argument, Option

from rankgauge.api.propensity import position_propensity
from rankgauge.cli import flags
from rankgauge.cli.messages import relayed, show


def estimate_from_files(
    sources: Annotated[list[str], Argument(metavar="SOURCE", help=flags.SOURCES)],
    label: Annotated[list[str], flags.column("Clicks.")],
    position: Annotated[
        list[str], flags.column("Where each row was shown. The smallest is the top.")
    ],
    query: Annotated[flags.Texts, flags.column("For em: what was asked for. Repeat it.")] = None,
    item: Annotated[flags.Texts, flags.column("For em: what was shown. Repeat it.")] = None,
    method: Annotated[
        str,
        Option(
            metavar="em|ctr",
            help="em uses the pairs of query and item that were seen at several positions. ctr "
            "is the click rate by position, and needs --where to select randomly ordered traffic.",
        ),
    ] = "em",
    where: Annotated[flags.Texts, flags.condition("Rows to estimate from. Repeat it.")] = None,
    top_examination: Annotated[float, Option(help="The top position's propensity.")] = 1.0,
    min_clicks: Annotated[int, Option(help="Pool positions with fewer clicks.")] = 50,
    missing: Annotated[str, Option(metavar="error|drop", help="On NaN or null.")] = "error",
    header: Annotated[flags.Texts, flags.HEADER] = None,
    separator: Annotated[flags.Texts, flags.SEPARATOR] = None,
    encoding: Annotated[flags.Texts, flags.ENCODING] = None,
    output_format: Annotated[flags.Format, flags.FORMAT] = flags.Format.TABLE,
) -> None:
    """Estimate each position's chance of being examined, for debiased_gauc."""
    choices: dict[str, Any] = {
        "label": flags.only("--label", label),
        "position": flags.only("--position", position),
        "method": method,
        "missing": missing,
        "separator": flags.only("--separator", separator),
        "encoding": flags.only("--encoding", encoding),
    }
    with relayed():
        propensities = position_propensity(
            sources,
            query=query or (),
            item=item or (),
            where=where or (),
            top_examination=top_examination,
            min_clicks=min_clicks,
            header=header,
            **choices,
        )
    show(propensities, propensities.to_dicts if output_format is flags.Format.JSON else None)
