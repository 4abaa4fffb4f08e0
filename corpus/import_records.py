"""Records each import with the rows that it stored, so that it can be listed and undone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import DatabaseError
from django.utils.translation import gettext as _
from pyroaring import BitMap

from corpus.models import Correction, Import
from duologue.accounts.models import Project
from duologue.database import is_disk_full_error
from duologue.errors import BadInput
from duologue.files.sources import Source
from duologue.jobs.models import Job
from duologue.tracker import Tracker

_MAX_LISTED_NAMES = 3


class ImportRecorder:
    """The row is saved with the first write, so a refused file or a dry run leaves none."""

    def __init__(
        self,
        project: Project,
        kind: Import.Kind,
        sources: Sequence[Source],
        *,
        job: Job | None,
        dry_run: bool,
        team_id: int | None = None,
    ) -> None:
        self.dry_run = dry_run
        names = list(dict.fromkeys(source.name.parts[0] for source in sources))
        name = ", ".join(names[:_MAX_LISTED_NAMES]) + (" …" if len(names) > _MAX_LISTED_NAMES else "")
        earlier_attempt = project.imports.filter(job=job).first() if job else None
        self._record = earlier_attempt or Import(
            project=project,
            kind=kind,
            name=name,
            team_id=team_id,
            job=job,
            created_by_id=job.created_by_id if job else None,
        )

    def add_ids(self, **ids_by_field: Iterable[int]) -> None:
        """Call in the transaction that stores the rows, so that a killed import can be undone too."""
        for field, ids in ids_by_field.items():
            self._record.set_ids(field, self._record.get_ids(field) | BitMap(ids))
        self._save(*ids_by_field)

    def add_corrections(self, previous_values_by_id: Mapping[int, dict[str, Any]]) -> None:
        """Call in the transaction that corrects the articles, after `add_ids`."""
        Correction.objects.bulk_create(
            Correction(record=self._record, article_id=article_id, previous_values=values)
            for article_id, values in previous_values_by_id.items()
        )

    @contextmanager
    def explain_full_disk(self) -> Iterator[None]:
        """Turns a full disk into a message that says what the import has stored."""
        try:
            yield
        except (OSError, DatabaseError) as error:
            if not is_disk_full_error(error):
                raise
            record = Import.objects.filter(pk=self._record.pk or 0).first()
            if record is None:
                raise BadInput(_("The disk is full, so nothing was imported.")) from error
            message = _(
                "The disk is full. Import %(id)s stopped after storing %(articles)s articles and %(dialogues)s "
                "dialogues. Free some space, and then import the same files again, or undo it."
            )
            counts = {name: len(record.get_ids(f"created_{name}")) for name in ("articles", "dialogues")}
            raise BadInput(message % {"id": record.pk, **counts}) from error

    def finish(self, result: dict[str, Any], tracker: Tracker) -> dict[str, Any]:
        self._record.counts = {key: value for key, value in result.items() if isinstance(value, int | dict)}
        if not self.dry_run:
            with self.explain_full_disk(), tracker.write_transaction():
                self._save("counts")
        return result

    def _save(self, *fields: str) -> None:
        record = self._record
        if self.dry_run:
            return
        if record.pk is None:
            record.save()
        elif not Import.objects.filter(pk=record.pk, undone_at=None).update(
            **{field: getattr(record, field) for field in fields}
        ):
            raise BadInput(_("This import has been undone."))
