"""The small print of a report: what was counted, and what was left out."""

from collections.abc import Iterator, Sequence

from rankgauge.metrics.means import describe_left_out
from rankgauge.report import numbers
from rankgauge.report.records import Contents, Result, RowCounts
from rankgauge.report.tables import grouped
from rankgauge.runtime.errors import counted

_DROPPED = {
    "missing": "with a missing value",
    "zero_weight": "of weight 0",
    "where": "by the condition",
    "label_rule": "that match neither label rule",
    "after": "that were not positive in the earlier stage",
}
_BESIDE = {
    "raw": "without the correction",
    "same_position": "among rows of the same position",
    "all_rows": "over all rows",
}


def notes(contents: Contents, wide: bool) -> list[str]:
    """The sentences under the tables. `wide` leaves out what wide tables have columns for."""
    overall = contents.overall
    return [
        *_about_rows(contents.rows, ""),
        *_about_groups(contents.rows, overall),
        *(() if wide else _about_wins(contents)),
        *_beside(overall),
        *_about_intervals(contents),
    ]


def _about_rows(rows: RowCounts, prefix: str) -> Iterator[str]:
    reasons = [
        f"{count:,} {_DROPPED.get(reason, 'by ' + reason.removeprefix('where: '))}"
        for reason, count in rows.dropped.items()
        if count
    ]
    read = f"{counted(rows.read, 'row')} read"
    if rows.added_by_joins:
        read += f" ({rows.added_by_joins:,} of them added by joins)"
    if reasons:
        used = f"{counted(rows.used, 'row')} used" if prefix else f"{read}, {rows.used:,} used"
        yield f"{prefix}{used}. Dropped: {', '.join(reasons)}."
    elif not prefix:
        yield f"{read}, none dropped."
    for table, count in rows.unmatched.items():
        yield f"Kept without a match in {table}: {counted(count, 'row')}."
    for model, share in rows.scored_shares.items():
        if share < 1:
            scored = numbers.share(share)
            yield f"{prefix}{model} scores {scored} of the rows; the others rank last."
    for name, counts in rows.objectives.items():
        yield from _about_rows(counts, f"{name}: ")


def _about_groups(rows: RowCounts, results: Sequence[Result]) -> list[str]:
    titles_by_sentence: dict[str, dict[str, None]] = {}
    for result in results:
        outcome = result.outcome
        if outcome.groups_used is None:
            continue
        share = numbers.share(
            outcome.rows_used / rows.objectives.get(result.objective or "", rows).used
        )
        sentence = f"{counted(outcome.groups_used, 'group')} used, with {share} of the rows."
        if outcome.groups_left_out:
            sentence += f" Left out: {describe_left_out(outcome.groups_left_out)}."
        titles_by_sentence.setdefault(sentence, {})[result.title] = None
    return [f"{', '.join(titles)}: {sentence}" for sentence, titles in titles_by_sentence.items()]


def _beside(results: Sequence[Result]) -> list[str]:
    sentences = []
    for result in results:
        beside = result.outcome.beside or {}
        if "sampled_pairs" in beside:
            sentences.append(f"{result.title} is from {beside['sampled_pairs']:,} sampled pairs.")
        if "coverage" in beside:
            unit = "rows" if result.outcome.groups_used is None else "groups"
            sentences.append(
                f"{result.title} rests on {numbers.share(beside['coverage'])} of all {unit}."
            )
        figures = [
            f"{numbers.number(beside[key])} {text}"
            for key, text in _BESIDE.items()
            if key in beside
        ]
        if figures:
            sentences.append(f"{result.title} of {result.model} is {' and '.join(figures)}.")
    return list(dict.fromkeys(sentences))


def _about_wins(contents: Contents) -> Iterator[str]:
    compared = [item for item in contents.overall_comparisons if item.groups_won_tied_lost]
    by_counts = grouped(compared, lambda item: (item.result.model, item.groups_won_tied_lost))
    for (model, counts), items in by_counts.items():
        won, tied, lost = counts or (0, 0, 0)
        yield (
            f"{', '.join(item.result.title for item in items)}: {model} wins in "
            f"{counted(won, 'group')}, ties in {tied:,} and loses in {lost:,}."
        )


def _about_intervals(contents: Contents) -> Iterator[str]:
    counts = [(r, r.outcome.spread.units) for r in contents.overall if r.outcome.spread]
    for unit, of_unit in grouped(counts, lambda pair: pair[0].unit).items():
        by_count = grouped(of_unit, lambda pair: pair[1])
        amounts = [
            f"{count:,} for {numbers.in_words(dict.fromkeys(r.title for r, _ in pairs))}"
            for count, pairs in by_count.items()
        ]
        amount = "; ".join(amounts) if len(amounts) > 1 else f"{next(iter(by_count)):,} in all"
        yield f"Intervals take each {unit} as one independent unit: {amount}."
    lacking = [(r.title, r.interval.note) for r in contents.overall]
    lacking += [
        (f"The difference in {item.result.title}", item.test.interval.note)
        for item in contents.overall_comparisons
        if item.test.interval.note != item.result.interval.note
    ]
    for note, pairs in grouped(lacking, lambda pair: pair[1]).items():
        if note:
            yield f"{', '.join(dict.fromkeys(title for title, _ in pairs))}: {note}."
    sliced = [(r, r.interval) for r in contents.results if r.outcome.spread]
    sliced += [(c.result, c.test.interval) for c in contents.comparisons if c.result.outcome.paired]
    if slices := {result.slice for result, interval in sliced if result.slice and interval.note}:
        yield f"In {counted(len(slices), 'slice')}, units are too few or too alike for an interval."
