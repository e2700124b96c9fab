"""`rankgauge demo`."""

__lazy_modules__ = ["polars", "rankgauge.report.files", "rankgauge.api.simulation", "tempfile"]

import shlex
import tempfile
import textwrap
from pathlib import Path
from typing import Annotated

import polars as pl

from rankgauge.api.simulation import simulate
from rankgauge.cli import flags
from rankgauge.cli.evaluate import evaluate_files
from rankgauge.report.files import write_table

_LABEL, _MODELS, _GROUP, _METRICS = "is_click", ["base", "new"], "user_id", ["auc", "gauc"]


def demo(html: Annotated[Path | None, flags.HTML] = None) -> None:
    """Evaluate a simulated log on which AUC and GAUC pick different winners."""
    log = simulate(sizes="uneven")
    table = pl.DataFrame(log.columns)
    # The file stays, so that the printed command works.
    path = Path(tempfile.mkdtemp(prefix="rankgauge-demo-"), "simulated.parquet")
    write_table(table, path)
    _paragraph(
        f"This log is simulated: {len(table):,} impressions of {table[_GROUP].n_unique():,} "
        "users. The model 'base' knows which users click a lot. The model 'new' does not, but is "
        "better at ordering each user's items."
    )
    html = html or path.with_name("report.html")
    evaluate_files(
        [str(path)], label=[_LABEL], score=_MODELS, group=[_GROUP], metrics=_METRICS, html=html
    )
    print()
    truths = " and ".join(f"{log.truth[model]['gauc']:.3f} for {model}" for model in _MODELS)
    _paragraph(
        "AUC rewards telling users apart, which no user ever sees. GAUC compares only items "
        f"shown to the same user. The simulation's true GAUC is {truths}."
    )
    words = ["--label", _LABEL]
    words += [word for model in _MODELS for word in ("--score", model)]
    words += ["--group", _GROUP]
    words += [word for metric in _METRICS for word in ("-m", metric)]
    print(f"The report page, with charts, is {html}\n")
    print("This command prints the same report:\n")
    print(f"  rankgauge eval {shlex.quote(str(path))} \\\n    {shlex.join(words)}")


def _paragraph(text: str) -> None:
    print(textwrap.fill(text, 80), end="\n\n", flush=True)
