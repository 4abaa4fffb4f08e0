"""Converts records to cleaned article candidates, and collects the errors of invalid rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from django.utils.translation import gettext as _

from corpus.articles.cleaning import ParsedDate, clean_label, clean_line, clean_text, parse_article_date
from corpus.articles.records import Record
from corpus.digests import compute_digest, compute_text_digest
from corpus.metadata import MetadataCollector, dump_metadata, get_extra_values
from corpus.topics import normalize_label
from duologue.errors import BadInput
from duologue.files import limits
from duologue.files.sources import has_undecodable_bytes
from duologue.option_names import format_option
from duologue.text.units import count_visible_characters

MAX_LISTED_ERRORS = 1_000

_MAX_PROVENANCE_LENGTH = 500


@dataclass(frozen=True)
class ImportOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # field -> column; "" omits the field
    date_order: str = ""  # "day_first" or "month_first"; "" infers it from each file's dates
    training_only: bool = False
    encoding: str = ""
    dry_run: bool = False
    keep_keys: Sequence[str] = ()  # the extra columns to store as metadata
    topic: str = ""  # replaces the label of every row


@dataclass(slots=True)
class Candidate:
    digest: int
    title: str
    text: str
    label: str
    length: int
    published_on: date | None = None
    url: str = ""
    file: str = ""
    dates: ParsedDate | None = None  # until the file's date order is known
    text_digest: int = 0
    is_repeat: bool = False  # an earlier row of the import has the same title and text
    external_id: str | None = None
    licence: str | None = None
    metadata: str | None = None  # as JSON
    document_id: str | None = None


class ArticleParser:
    def __init__(self, options: ImportOptions, stored_bytes: int = limits.MAX_BYTES) -> None:
        self._options = options
        self._stored_bytes = stored_bytes
        self.unread_date_count = 0
        self.metadata_collector = MetadataCollector(options.keep_keys)
        self._digest_counts: Counter[int] = Counter()
        self._text_digests: set[int] = set()
        self._seen_columns: set[str] = set()
        self._date_orders: dict[str, set[str]] = {}
        self._ambiguous_date_examples: dict[str, str] = {}
        self.row_count = 0
        self.error_count = 0
        self.errors: list[dict[str, str]] = []

    def parse(self, records: Iterable[Record]) -> Iterator[Candidate]:
        for record in records:
            self.row_count += 1
            limits.check_row_count(self.row_count, self._stored_bytes)
            try:
                yield self._parse_record(record)
            except BadInput as error:
                self.error_count += 1
                if len(self.errors) < MAX_LISTED_ERRORS:
                    cause = str(error).replace("\0", "").encode(errors="replace").decode()
                    self.errors.append({"place": record.location, "cause": cause})

    def validate_import(self) -> None:
        """Raises BadInput for errors that can be detected only after every row is parsed."""
        missing_columns = set(self._options.columns.values()) - self._seen_columns - {""}
        if missing_columns:
            raise BadInput(_("There is no column “%(column)s”.") % {"column": next(iter(missing_columns))})
        if not self.row_count:
            raise BadInput(_("No article was found."))
        if self.error_count == self.row_count:
            location, cause = self.errors[0].values()
            raise BadInput(cause if cause.startswith(location) else f"{location}: {cause}")
        for file, example in self._ambiguous_date_examples.items():
            if not self._options.date_order and len(self._date_orders.get(file, ())) != 1:
                raise BadInput(
                    _("%(example)s may be day first or month first. Choose one with %(option)s.")
                    % {"example": example, "option": format_option("--date-order", _("Date order"))}
                )

    def resolve_date(self, candidate: Candidate) -> None:
        if candidate.dates:
            order = self._options.date_order or next(iter(self._date_orders[candidate.file]))
            candidate.published_on = getattr(candidate.dates, order)

    def _parse_record(self, record: Record) -> Candidate:
        if record.error:
            raise BadInput(record.error)
        columns = self._get_columns(record)
        cells = {name: record.cells[column] for name, column in columns.items() if column and column in record.cells}
        if any(map(has_undecodable_bytes, cells.values())):
            raise BadInput(_("Some bytes here are not text in the file's encoding."))
        if max(map(len, cells.values())) > limits.MAX_FIELD_CHARACTERS:
            raise BadInput(
                _("A field has at most %(limit)s characters.") % {"limit": f"{limits.MAX_FIELD_CHARACTERS:,}"}
            )
        title, text = cells.get("title", ""), cells["text"]
        title, text = (" ".join(title.split()), text) if record.is_plain_text else (clean_line(title), clean_text(text))
        label = self._options.topic or clean_label(cells.get("label", ""))
        url = clean_line(cells.get("url", ""))
        candidate = Candidate(
            0, title, text, label, count_visible_characters(text), url=url, document_id=record.document_id
        )
        if len(record.cells) > len(cells) or record.values:
            extra = get_extra_values(record.values or record.cells, columns.values())
            candidate.metadata = dump_metadata(self.metadata_collector.collect(extra))
        candidate.external_id, candidate.licence = (
            clean_line(cells[name][:_MAX_PROVENANCE_LENGTH]) or None if name in cells else None
            for name in ("id", "licence")
        )
        if cells.get("date"):
            self._parse_record_date(candidate, record, cells["date"])
        # Each repeat of a row gets a distinct digest, so it is stored and the filter rejects it as a duplicate.
        digest = compute_digest(
            "training" if self._options.training_only else "", title, text, normalize_label(label), url
        )
        candidate.text_digest = compute_text_digest(title, text)
        candidate.is_repeat = candidate.text_digest in self._text_digests
        self._text_digests.add(candidate.text_digest)
        self._digest_counts[digest] += 1
        occurrence = self._digest_counts[digest]
        candidate.digest = digest if occurrence == 1 else compute_digest(str(digest), str(occurrence))
        return candidate

    def _get_columns(self, record: Record) -> Mapping[str, str]:
        columns = record.columns
        if self._options.columns:
            overrides = {
                name: column for name, column in self._options.columns.items() if not column or column in record.cells
            }
            self._seen_columns.update(overrides.values())
            columns = {**columns, **overrides}
        if not columns.get("text"):
            raise BadInput(
                _("No column is known to hold the text. Choose one of these with %(option)s: %(names)s.")
                % {
                    "names": ", ".join(list(record.cells)[:12]),
                    "option": format_option("--column text=NAME", _("Text")),
                }
            )
        if columns["text"] not in record.cells:
            raise BadInput(_("The row ends before its text."))
        return columns

    def _parse_record_date(self, candidate: Candidate, record: Record, value: str) -> None:
        try:
            dates = parse_article_date(value)
        except ValueError:
            self.unread_date_count += 1
            return
        if dates.day_first and dates.month_first and dates.day_first != dates.month_first:
            candidate.dates = dates
            candidate.file = record.file
            self._ambiguous_date_examples.setdefault(record.file, f"{record.location}: {value.strip()}")
            return
        candidate.published_on = dates.day_first or dates.month_first
        if dates.day_first != dates.month_first:
            self._date_orders.setdefault(record.file, set()).add("day_first" if dates.day_first else "month_first")
