"""A pairwise study's results as tables in the active language."""

from collections.abc import Iterator
from math import comb
from typing import Any

from django.utils.translation import gettext as _

from corpus.reports.tables import Table
from modeling.studies.pairwise_statistics import compute_sample_size

type Results = dict[str, Any]


def build_sample_size_table() -> Table:
    """For one question."""
    source_counts = (2, 3, 4)
    rows = [
        [f"{percent}%", *(compute_sample_size(percent / 100, comb(count, 2)) for count in source_counts)]
        for percent in (55, 60, 65, 70, 80)
    ]
    header = [_("True win rate"), *(_("Sources: %(count)s") % {"count": count} for count in source_counts)]
    note = _(
        "For a significant result four times in five, with one question. Ties bring a win rate nearer to one half."
    )
    return Table("sample-size", _("Comparisons needed for each pair of sources"), header, rows, [note])


def _format_interval(row: dict[str, Any], decimals: int) -> str | None:
    return None if row["low"] is None else f"{row['low']:.{decimals}f} … {row['high']:.{decimals}f}"


def describe_pairs(results: Results, summary: Results) -> Iterator[dict[str, Any]]:
    """`summary` is `results`, for people, or one of its `model_raters`."""
    names = [source["name"] for source in results["sources"]]
    for question in summary["questions"]:
        for pair in question["pairs"]:
            verdict = "better" if pair["is_significant"] else "unclear"
            words = {"better": _("significantly better"), "unclear": _("no clear difference")}
            subject = _("“%(first)s” against “%(second)s”") % {
                "first": names[pair["first"]],
                "second": names[pair["second"]],
            }
            yield pair | {
                "question": question["question"],
                "subject": subject,
                "verdict": verdict,
                "words": words[verdict],
            }


def _iter_score_tables(results: Results, summary: Results, raters: str, name: str) -> Iterator[Table]:
    header = [
        _("Question"),
        "",
        _("Win rate"),
        _("95 percent interval"),
        _("Wins / ties / losses"),
        _("Adjusted p"),
        _("Conclusion"),
    ]
    rows = [
        [
            *(pair[key] for key in ("question", "subject", "win_rate")),
            _format_interval(pair, 1),
            f"{pair['wins']} / {pair['ties']} / {pair['losses']}",
            "< 0.001" if pair["adjusted_p_value"] < 0.001 else f"{pair['adjusted_p_value']:.3f}",
            pair["words"],
        ]
        for pair in describe_pairs(results, summary)
    ]
    if not rows:
        return
    yield Table(f"{name}-wins", f"{_('Win rate')} · {raters}", header, rows, [_("A tie is half a win.")], 1)
    rows = [
        [question["question"], source["name"], row["score"], _format_interval(row, 2)]
        for question in summary["questions"]
        for source, row in zip(results["sources"], question["bradley_terry"], strict=False)
    ]
    header = [_("Question"), _("Source"), _("Log-odds"), _("95 percent interval")]
    yield Table(f"{name}-scores", f"Bradley-Terry · {raters}", header, rows)


def build_pairwise_tables(results: Results) -> list[Table]:
    tables = list(_iter_score_tables(results, results, _("people"), "people"))
    rater_rows = (
        [[_("people"), results["prefers_first"], results["prefers_longer"], *4 * ["–"]]] if results["ratings"] else []
    )
    for index, model in enumerate(results["model_raters"]):
        name = _("%(model)s (model-labelled)") % {"model": model["name"]}
        tables += _iter_score_tables(results, model, name, f"model-{index}")
        keys = (
            "prefers_first",
            "prefers_longer",
            "consistent_across_orders",
            "agreement_with_people",
            "unreadable_answers",
            "tokens",
        )
        rater_rows.append([name, *map(model.get, keys)])
    header = [
        _("Raters"),
        _("Chose the first"),
        _("Chose the longer"),
        _("Same in both orders"),
        _("Agrees with people"),
        _("Unreadable answers"),
        _("Tokens"),
    ]
    alpha = _("not available") if results["alpha"] is None else f"{results['alpha']:.2f}"
    notes = [
        _("The first four are percents. Without a bias, the first side is chosen half of the time."),
        _("Agreement between raters (Krippendorff's alpha, interval): %(alpha)s") % {"alpha": alpha},
        _("Raters left out for failing the attention checks: %(count)s") % {"count": results["failed_rater_count"]},
    ]
    return [*tables, Table("raters", _("Bias and agreement"), header, rater_rows, notes, 1)]
