from typing import Any

from django.utils.translation import gettext as _

from corpus.dialogues.provenance import get_team_pseudonyms
from duologue.accounts.access import Access
from duologue.errors import BadInput
from duologue.files import storage
from duologue.jobs.models import Job
from duologue.jobs.services import enqueue_job
from modeling import jobs
from modeling.engine.data import open_release
from modeling.engine.groups import get_pair_groups, score_groups
from modeling.engine.settings import GROUPINGS
from modeling.models import Run
from modeling.runs.errors import translate_engine_errors
from modeling.runs.managing import require_readable_run
from modeling.runs.replies import read_reply_rows


def start_group_scoring(access: Access, run_id: int, group_by: str) -> Job:
    run = require_readable_run(access, run_id)
    if group_by not in GROUPINGS:
        raise BadInput(_("The server did not understand this. Reload the page."))
    return enqueue_job(jobs.SCORE_GROUPS, project=access.project, user=access.user, run_id=run.pk, group_by=group_by)


@translate_engine_errors()
def score_run_groups(run: Run, group_by: str) -> dict[str, dict[str, Any]]:
    """Teams have their names here, unlike in the release."""
    record = run.record or {}
    with storage.extract_stored_directory(run.release.key, ["manifest.json", "test.jsonl"]) as directory:
        release = open_release(directory)
        pair_groups = get_pair_groups(release, group_by)
        if group_by == "team":
            pseudonyms = get_team_pseudonyms(run.project)
            names = {pseudonyms[team.pk]: team.name for team in run.project.teams.filter(pk__in=pseudonyms)}
            pair_groups = [names.get(group, "") for group in pair_groups]
        return score_groups(release, pair_groups, read_reply_rows(run, range(len(pair_groups))), record)
