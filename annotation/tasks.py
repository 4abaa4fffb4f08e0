from dataclasses import replace
from typing import Any

from annotation.models.settings import RULE_FIELDS, RoomSettings
from annotation.review import batches, deliveries, scanning
from annotation.rework import reopening
from annotation.rule_checks import preview_rule_settings
from corpus.uploads import get_upload_sources
from duologue.accounts.models import User
from duologue.database import InArray
from duologue.jobs.models import Job
from duologue.tracker import Tracker


def try_rules(job: Job, tracker: Tracker) -> dict[str, Any]:
    current_settings = RoomSettings.get_for_project(job.project).get_rule_settings()
    trial_settings = replace(current_settings, **{name: job.parameters["settings"][name] for name in RULE_FIELDS})
    return preview_rule_settings(job.project, current_settings, trial_settings, tracker)


def import_delivery(job: Job, tracker: Tracker) -> dict[str, Any]:
    sources = get_upload_sources(job.project.uploads.get(pk=job.parameters["upload_id"]))
    options = deliveries.DeliveryOptions(**job.parameters.get("options", {}))
    return deliveries.import_delivery(
        project=job.project,
        team_id=job.parameters["team_id"],
        team_name=job.parameters.get("team_name", ""),
        sources=sources,
        tracker=tracker,
        options=options,
        job=job,
    )


def decide_batch(job: Job, tracker: Tracker) -> dict[str, Any]:
    parameters = job.parameters
    batch = job.project.batches.get(pk=parameters["batch_id"])
    actor = User.objects.get(pk=job.created_by_id or 0)
    dialogue_count = batches.decide_batch(
        batch=batch, actor=actor, decision=parameters["decision"], comment=parameters["comment"], tracker=tracker
    )
    return {"batch": batch.pk, "dialogues": dialogue_count}


def reopen_work(job: Job, tracker: Tracker) -> dict[str, Any]:
    user = User.objects.get(pk=job.parameters["user_id"])
    return reopening.reopen_user_dialogues(project=job.project, user=user, actor=job.created_by, tracker=tracker)


def reopen_dialogues(job: Job, tracker: Tracker) -> dict[str, Any]:
    dialogues = job.project.dialogues.filter(InArray("id", job.parameters["dialogue_ids"]))
    return reopening.reopen_dialogues(dialogues, job.project, job.created_by, tracker)


def scan_dialogues(job: Job, tracker: Tracker) -> dict[str, int]:
    return scanning.scan_dialogues(project=job.project, tracker=tracker)
