"""Formats reports as tables in the paper's layout and the active language."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from django.utils.timezone import localtime
from django.utils.translation import gettext as _

from corpus.models import Split
from corpus.reports.groups import GROUPING_LABELS, WRITER_LABELS, get_group_label
from corpus.topics import get_topic_display_name
from duologue.accounts.models import Language

type Report = dict[str, Any]

# As printed in Tables 2, 4 and 5 of the NaturalConv paper: language, turns, utterances, similarity, variability.
_PAPER_FIGURES: dict[str, tuple[str, float, str, tuple[float, float] | None, tuple[float, float] | None]] = {
    "CMU DoG": ("en", 22.6, "130k", (23.7, 9.64), (33.15, 14.62)),
    "Wizard of Wikipedia": ("en", 9.0, "202k", None, None),
    "DuConv": ("zh", 5.8, "91k", (16.53, 10.58), None),
    "KdConv": ("zh", 19.0, "86k", (35.69, 26.27), None),
    "NaturalConv": ("zh", 20.1, "400k", (16.17, 6.13), (32.36, 12.56)),
}


@dataclass
class Table:
    name: str
    title: str
    header: list[str]
    rows: list[list[Any]]  # a float is rounded to `decimals`, and None is not available
    notes: list[str] = field(default_factory=list)
    decimals: int = 2

    def text_rows(self) -> list[list[str]]:
        return [[self._format_cell(cell) for cell in row] for row in self.rows]

    def without_blank_columns(self, blank: str) -> Table:
        """For pages. Exports keep every column, so that their layout does not depend on the data."""
        indexes = [index for index in range(len(self.header)) if any(row[index] != blank for row in self.rows)]
        header, *rows = ([row[index] for index in indexes] for row in (self.header, *self.rows))
        return replace(self, header=header, rows=rows)

    def _format_cell(self, cell: Any) -> str:
        if cell is None:
            return _("not available")
        if isinstance(cell, float):
            return f"{cell:.{self.decimals}f}"
        return f"{cell:,}" if isinstance(cell, int) else cell


def get_topic_label(report: Report, topic: str) -> str:
    return get_topic_display_name(topic, report.get("own_topics", {}))


def sort_topics_by_size(report: Report) -> dict[str, Any]:
    """Returns the topics by descending dialogue count. PostgreSQL does not keep the order of a stored report's keys."""
    return dict(sorted(report["topics"].items(), key=lambda entry: (-entry[1]["dialogues"], entry[0])))


def build_report_tables(name: str, report: Report) -> list[Table]:
    return [
        _build_statistics_table(report),
        *([_build_groups_table(report)] if "groups" in report else []),
        _build_similarity_table([(name, report)]),
        _build_variability_table([(name, report)]),
        _build_splits_table(report),
        *_build_grounding_tables([(name, report)]),
        *([_build_diversity_table(report)] if report.get("vocabulary", {}).get("size") else []),
        *([_build_writers_table(report)] if "written_by" in report else []),
        *([_build_questionnaire_table(report)] if report.get("questionnaire") else []),
    ]


def build_comparison(reports_by_name: dict[str, Report], *, with_paper: bool) -> tuple[dict[str, Any], list[Table]]:
    """Returns a comparison of the reports, as JSON data and as tables."""
    reports = list(reports_by_name.items())
    data = {"projects": reports_by_name}
    header = [_("Corpus"), _("Language"), _("Topics"), _("Utterances for each dialogue"), _("Utterances")]
    rows = [
        [
            name,
            str(Language(report["language"]).label),
            ", ".join(get_topic_label(report, topic) for topic in list(sort_topics_by_size(report))[:6]),
            report["total"]["utterances_per_dialogue"],
            report["total"]["utterances"],
        ]
        for name, report in reports
    ]
    tables = [
        Table(
            "corpora", _("Table 2: corpora"), header, rows, _build_timestamp_notes(list(reports_by_name.values())), 1
        ),
        _build_similarity_table(reports),
        _build_variability_table(reports),
    ]
    if with_paper:
        keys = ("language", "utterances_per_dialogue", "utterances", "similarity_bleu", "variability_bleu")
        data["quoted_from_the_paper"] = {
            corpus: dict(zip(keys, row, strict=True)) for corpus, row in _PAPER_FIGURES.items()
        }
        for corpus, (language, turns, utterances, similarity, variability) in _PAPER_FIGURES.items():
            name = _("%(corpus)s (quoted)") % {"corpus": corpus}
            tables[0].rows.append([name, str(Language(language).label), "", turns, utterances])
            if similarity:
                tables[1].rows.append([name, *similarity, "", ""])
            if variability:
                tables[2].rows.append([name, variability[0], "", variability[1], ""])
        for table in tables:
            table.notes.append(
                _("Quoted rows are from the NaturalConv paper, which cut words with LTP. They were not measured here.")
            )
    tables += _build_grounding_tables(reports)
    tables += [replace(_build_groups_table(report), title=name) for name, report in reports if "groups" in report]
    return data, tables


def _build_timestamp_notes(reports: Sequence[Report]) -> list[str]:
    times = [localtime(datetime.fromisoformat(report["counted_at"])) for report in reports if "counted_at" in report]
    return [_("As counted at %(time)s.") % {"time": f"{min(times):%Y-%m-%d %H:%M:%S}"}] if times else []


def _build_statistics_table(report: Report) -> Table:
    labels = {
        "articles": _("Articles"),
        "dialogues": _("Dialogues"),
        "dialogues_per_article": _("Dialogues for each article"),
        "utterances": _("Utterances"),
        "utterances_per_dialogue": _("Utterances for each dialogue"),
        "words_per_utterance": _("Words for each utterance"),
        "characters_per_utterance": _("Characters for each utterance"),
        "words_per_dialogue": _("Words for each dialogue"),
        "characters_per_dialogue": _("Characters for each dialogue"),
    }
    columns = [*sort_topics_by_size(report).values(), report["total"]]
    rows = [[label, *(column[key] for column in columns)] for key, label in labels.items()]
    notes = [] if report["topics"] else [_("There is no accepted dialogue yet.")]
    notes += _build_timestamp_notes([report])
    return Table(
        "statistics",
        _("Table 3: statistics"),
        ["", *(get_topic_label(report, topic) for topic in sort_topics_by_size(report)), _("Total")],
        rows,
        notes,
        1,
    )


def _build_section_notes(reports: Sequence[tuple[str, Report]], section: str) -> list[str]:
    """Returns, for each report, the reason why `section` is unavailable, or else its score signature."""
    notes = []
    for name, report in reports:
        reason = report["not_available"].get(section)
        note = _(reason) if reason else report[section].get("signature", "")
        if not reason and (count := report[section].get("left_out")):
            note += " · " + _("Left out for lack of article text: %(count)s") % {"count": f"{count:,}"}
        if note:
            notes.append(f"{name}: {note}" if len(reports) > 1 else note)
    return notes


def _build_similarity_table(reports: Sequence[tuple[str, Report]]) -> Table:
    rows = [
        [name, *map(report["similarity"].get, ("bleu1", "bleu2", "length_ratio", "copy_rate"))]
        for name, report in reports
    ]
    header = [_("Corpus"), "BLEU-1", "BLEU-2", _("Length ratio"), _("Copy rate")]
    return Table(
        "similarity", _("Table 4: similarity to the article"), header, rows, _build_section_notes(reports, "similarity")
    )


def _build_variability_table(reports: Sequence[tuple[str, Report]]) -> Table:
    keys = ("bleu1", "bleu1_spread", "bleu2", "bleu2_spread")
    rows = [[name, *map((report["variability"] or {}).get, keys)] for name, report in reports]
    header = [_("Corpus"), "BLEU-1", "±", "BLEU-2", "±"]
    title = _("Table 5: likeness of dialogues on one article (lower is more varied)")
    return Table("variability", title, header, rows, _build_section_notes(reports, "variability"))


def _build_grounding_tables(reports: Sequence[tuple[str, Report]]) -> list[Table]:
    """Empty if no report has the section, which a release of version 0.1.0 lacks."""
    reports = [(name, report) for name, report in reports if report.get("grounding")]
    keys = ("grounded_rate", "article_coverage", "support_score", "conflict_rate")
    rows = [[name, *map(report["grounding"].get, keys)] for name, report in reports]
    header = [_("Corpus"), _("Citation rate"), _("Article coverage"), _("Support"), _("Conflict rate")]
    notes = _build_section_notes(reports, "grounding")
    return [Table("grounding", _("What utterances rest on"), header, rows, notes)] if rows else []


def _build_splits_table(report: Report) -> Table:
    splits = [report["splits"][split] for split in Split.values] if report["splits"] else []
    topics = list(sort_topics_by_size(report)) if splits else []
    rows: list[list[Any]] = [
        [f"{_('Dialogues')}: {get_topic_label(report, topic)}", *(split["topics"].get(topic, 0) for split in splits)]
        for topic in topics
    ]
    rows.append([_("Pairs"), *([split["pairs"] for split in splits] or [None] * len(Split))])
    notes = _build_section_notes([("", report)], "splits")
    if splits and (count := report["total"]["dialogues"] - sum(split["dialogues"] for split in splits)):
        notes.append(_("Dialogues on articles that have no split yet: %(count)s") % {"count": f"{count:,}"})
    return Table("splits", _("Table 6: splits"), ["", *map(str, Split.labels)], rows, notes)


def _build_groups_table(report: Report) -> Table:
    labels = {
        "dialogues": _("Dialogues"),
        "utterances_per_dialogue": _("Utterances for each dialogue"),
        "words_per_utterance": _("Words for each utterance"),
        "bleu1": "BLEU-1",
        "bleu2": "BLEU-2",
        "copy_rate": _("Copy rate"),
        "grounded_rate": _("Citation rate"),
        "conflict_rate": _("Conflict rate"),
    }
    group_by, groups = report["group_by"], report["groups"]
    rows = [
        [get_group_label(group_by, group, report.get("own_topics", {})), *map(groups[group].get, labels)]
        for group in sorted(groups)
    ]
    notes = [_("A dialogue by two teams counts for both.")] if group_by == "team" else []
    return Table("groups", _("By group"), [str(GROUPING_LABELS[group_by]), *labels.values()], rows, notes)


def _build_diversity_table(report: Report) -> Table:
    vocabulary = report["vocabulary"]
    rows = [
        [_("Vocabulary size"), vocabulary["size"]],
        *([f"DISTINCT-{n}", vocabulary[f"distinct{n}"]] for n in (1, 2)),
    ]
    if authors := report["authors"]:
        rows += [
            [_("Authors"), authors["count"]],
            [_("Percent by the most active author"), authors["largest_share"]],
            [_("Percent by the most active tenth"), authors["top_tenth_share"]],
        ]
    label = _("Cost for each dialogue")
    rows += [[f"{label} ({cost['currency']})", cost["per_dialogue"]] for cost in report.get("cost", ())]
    return Table("diversity", _("Vocabulary, authors and cost"), ["", ""], rows)


def _build_writers_table(report: Report) -> Table:
    counts = report["written_by"]
    rows = [[str(label), counts[key], 100 * counts[key] / sum(counts.values())] for key, label in WRITER_LABELS.items()]
    notes = [_("The other tables count all of them. Group by writer to see the dialogues with a model apart.")]
    return Table("written_by", _("Who wrote the utterances"), ["", _("Utterances"), "%"], rows, notes, 1)


def _build_questionnaire_table(report: Report) -> Table:
    rows = [
        [
            row["question"],
            row["count"],
            "" if row["mean"] is None else row["mean"],
            " · ".join(f"{item['value']}: {item['count']:,}" for item in row["counts"]),
        ]
        for row in report["questionnaire"]
    ]
    return Table("questionnaire", _("Questionnaire"), [_("Question"), _("Answers"), _("Mean"), ""], rows)
