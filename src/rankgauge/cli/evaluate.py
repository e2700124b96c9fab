"""`rankgauge eval`."""

__lazy_modules__ = [
    "rankgauge.diagnosis",
    "rankgauge.evaluation.runner",
    "rankgauge.io.files.paths",
    "rankgauge.report.files",
    "rankgauge.report.report",
    "rankgauge.report.verdict",
    "rankgauge.config.settings",
]

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rankgauge.cli import flags
from rankgauge.cli.messages import relayed, say, show, show_document
from rankgauge.config.settings import Settings, is_url, load_settings, paths_of
from rankgauge.diagnosis import When
from rankgauge.evaluation.runner import prepare, report_of
from rankgauge.io.files.paths import STANDARD_INPUT, local_files
from rankgauge.report.files import PAGE_SUFFIXES, TABLE_SUFFIXES, check_destination, write_table
from rankgauge.report.report import Report
from rankgauge.report.verdict import describe_gate
from rankgauge.runtime.errors import InputError

FAILED_GATE = 1


def evaluate_files(
    sources: Annotated[list[str], Argument(metavar="SOURCE", help=flags.SOURCES)],
    config: Annotated[
        flags.Texts,
        Option(
            metavar="FILE",
            help="TOML with these names as keys, or a TorchEasyRec pipeline. Flags override it.",
        ),
    ] = None,
    label: Annotated[flags.Texts, flags.column("Labels.")] = None,
    positive: Annotated[flags.Texts, flags.condition("In place of --label: positive rows.")] = None,
    negative: Annotated[
        flags.Texts, flags.condition("With --positive: negative rows. Others are dropped.")
    ] = None,
    score: Annotated[
        flags.Texts, flags.column("A model's scores. Repeat it; the first is the baseline.")
    ] = None,
    group: Annotated[flags.Texts, flags.column("Group ids. Repeat it for a composite key.")] = None,
    metrics: Annotated[
        flags.Texts,
        Option(
            "-m",
            "--metric",
            "--metrics",
            metavar="NAME",
            help="Such as ndcg@10 or 'gauc(weighting=clicks)'; see `rankgauge metrics`. Repeat it.",
        ),
    ] = None,
    where: Annotated[flags.Texts, flags.condition("Rows to keep. Repeat it.")] = None,
    by: Annotated[
        flags.Texts, flags.column("""Slices. Repeat it, or cross columns as '["a", "b"]'.""")
    ] = None,
    weight: Annotated[flags.Texts, flags.column("Row weights.")] = None,
    group_weight: Annotated[flags.Texts, flags.column("Each group's weight in the means.")] = None,
    missing: Annotated[flags.Texts, flags.MISSING] = None,
    logits: Annotated[
        bool | None, Option("--logits/--no-logits", help="Scores are logits, not probabilities.")
    ] = None,
    negative_sampling_rate: Annotated[
        flags.Texts,
        Option(
            metavar="[COLUMN=]RATE",
            help="The share of negatives kept in training, as 0.1 or ctr=0.1. Repeat it by column.",
        ),
    ] = None,
    time: Annotated[flags.Texts, flags.column("Each row's time.")] = None,
    time_unit: Annotated[flags.Texts, Option(metavar="s|ms|us|ns", help="Of Unix times.")] = None,
    timezone: Annotated[flags.Texts, Option(metavar="ZONE", help="In which days are cut.")] = None,
    half_life: Annotated[flags.Texts, Option(metavar="SPAN", help="Of time decay, as 7d.")] = None,
    session_gap: Annotated[
        flags.Texts, Option(metavar="SPAN", help="A longer pause starts a new group, as 30m.")
    ] = None,
    position: Annotated[flags.Texts, flags.column("Where each row was shown.")] = None,
    propensity: Annotated[
        flags.Texts, flags.column("For debiased_gauc; or a TOML table, as '{1 = 1.0, 2 = 0.5}'.")
    ] = None,
    columns: Annotated[
        flags.Texts, flags.entry("--column", """A derived column, as 'day = {period = "1d"}'.""")
    ] = None,
    objectives: Annotated[
        flags.Texts, flags.entry("--objective", """As 'click = {label = "is_click", share = 1}'.""")
    ] = None,
    models: Annotated[
        flags.Texts, flags.entry("--model", """As 'new = {click = "pctr", buy = "pcvr"}'.""")
    ] = None,
    join: Annotated[
        flags.Texts, flags.entry("--join", """As '{source = "users.parquet", on = "user_id"}'.""")
    ] = None,
    intervals: Annotated[
        bool | None, Option("--intervals/--no-intervals", help="With paired tests. On by default.")
    ] = None,
    confidence: Annotated[
        list[float] | None, Option(metavar="LEVEL", help="Of intervals and tests; 0.95 by default.")
    ] = None,
    cluster: Annotated[
        flags.Texts, flags.column("The independent unit; by default the first group column.")
    ] = None,
    gate: Annotated[
        flags.Texts,
        Option(metavar="RULE", help="Exit 1 unless it holds, as 'gauc.diff_low > 0'. Repeat it."),
    ] = None,
    header: Annotated[flags.Texts, flags.HEADER] = None,
    separator: Annotated[flags.Texts, flags.SEPARATOR] = None,
    encoding: Annotated[flags.Texts, flags.ENCODING] = None,
    engine: Annotated[
        flags.Texts, Option(metavar="local|spark", help="With spark, a SOURCE may be a table.")
    ] = None,
    memory_limit: Annotated[
        flags.Texts, Option(metavar="SIZE", help="As 2GB. A larger log is spilled to disk.")
    ] = None,
    temp_dir: Annotated[flags.Texts, Option(metavar="FOLDER", help="For spill files.")] = None,
    diagnosis: Annotated[bool, Option(help="Say what stands out in the data.")] = True,
    output_format: Annotated[flags.ReportFormat, flags.FORMAT] = flags.ReportFormat.TABLE,
    html: Annotated[Path | None, flags.HTML] = None,
    per_group: Annotated[
        Path | None, Option(metavar="FILE", help="Write each group's values (.csv or .parquet).")
    ] = None,
) -> None:
    """Evaluate models on a log, and compare each with the first.

    Wherever a COLUMN is named, a SQL expression of columns works too.
    """
    given = {name: value for name, value in locals().items() if name in Settings.__struct_fields__}
    given["label"] = flags.label(label, positive, negative)
    keywords = {name: flags.keyword(name, values) for name, values in given.items()}
    config_file = flags.only("--config", config)
    settings = load_settings(config_file, keywords)
    on_spark = settings.engine == "spark"
    if per_group and on_spark and (per_group.suffix != ".parquet" or per_group.exists()):
        raise InputError("With Spark, --per-group names a new folder that ends in .parquet.")
    if per_group or html:
        paths = [*sources, *(path for join in settings.join for path in paths_of(join))]
        paths = [path for path in paths if path != STANDARD_INPUT and not is_url(path)]
        files = [f for path in paths for f in ([Path(path)] if on_spark else local_files(path))]
        for output, suffixes in [(per_group, TABLE_SUFFIXES), (html, PAGE_SUFFIXES)]:
            if output:
                check_destination(output, suffixes, [*files, *map(Path, config or ())])
    when: When = "now, with charts" if html else "now"
    if not diagnosis or (not html and output_format is flags.ReportFormat.CSV):
        when = "never"
    with relayed():
        prepared = prepare(sources, settings)
        if per_group and not any(task.per_group_metrics for task in prepared.request.tasks):
            raise InputError("--per-group needs a group and a metric such as gauc.")
        report = report_of(prepared, config_file, bool(per_group), when)
        if per_group and on_spark:
            from rankgauge.dataflow.spark import explained

            with explained(f"Cannot write {per_group}"):
                report.per_group().write.parquet(str(per_group))
        groups = report.per_group() if per_group and not on_spark else None
        _print(report, output_format)  # only once no pass is left that could fail
        if per_group and groups is not None:
            write_table(groups, per_group)
        if html:
            report.to_html(html)
    if not report.passed:
        raise Exit(FAILED_GATE)


def _print(report: Report, output_format: flags.ReportFormat) -> None:
    if output_format is flags.ReportFormat.CSV:
        show_document(report.to_csv())
    elif output_format is flags.ReportFormat.MARKDOWN:
        show_document(report.to_markdown())
    else:
        show(report, report.to_dict if output_format is flags.ReportFormat.JSON else None)
    if output_format is not flags.ReportFormat.TABLE or not sys.stdout.isatty():
        for gate in report.gates:  # a job's log should say why it failed, wherever the report went
            if not gate.passed:
                say(describe_gate(gate))
