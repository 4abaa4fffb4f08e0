"""A project populated with every kind of object, and the URL of each route in it."""

import json
from dataclasses import asdict
from types import SimpleNamespace

from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import URLResolver, get_resolver, reverse
from django.utils.module_loading import import_string

from annotation import jobs as annotation_jobs
from annotation.crowd.joining import admit_participant
from annotation.crowd.links import create_link
from annotation.crowd.payouts import create_export
from annotation.crowd.progress import set_outcome
from annotation.models import Outcome, PaySettings, RoomSettings
from annotation.review.batches import freeze_batch
from corpus import jobs
from corpus.subsets import save_subset
from corpus.uploads import save_upload
from duologue.accounts.credentials import issue_token
from duologue.jobs.services import enqueue_job
from duologue.jobs.webhooks import create_webhook
from duologue.tracker import Tracker
from modeling import jobs as modeling_jobs
from modeling.engine.settings import Settings
from modeling.experiments.planning import create_experiment
from modeling.runs.chat import send_chat_message
from modeling.runs.starting import start_runs
from modeling.studies.creating import create_reply_study
from modeling.studies.drafts import StudyDesign
from tests.support.data import (
    ARTICLES,
    MARATHON_UTTERANCES,
    SAMPLE_DIALOGUES,
    build_delivery_record,
    build_dialogue_record,
    encode_json_lines,
)
from tests.support.projects import (
    add_articles,
    agree_on_scenario,
    create_finished_dialogue,
    create_member,
    create_room,
    get_user_access,
    send_room_command,
    send_utterances,
    submit_review,
)
from tests.support.runs import create_finished_run, make_prefix_replier

NON_PAGE_ROUTES = {
    "home", "project", "health", "metrics", "set_language", "accounts:sign_out", "accounts:link", "accounts:revoke_token",
    "accounts:confirm_roster", "modeling:archive", "modeling:cancel_runs", "annotation:mask", "corpus:undo_import",
    "annotation:citations", "annotation:waive", "annotation:gold", "annotation:selection", "annotation:reservations",
    "annotation:reserved_articles", "corpus:export", "corpus:publish", "modeling:groups",
    "link_action", "qr_code", "participants", "payments", "participation", "own_data", "withdraw_own_data", "resume",
    "jobs:webhooks", "export_settings", "annotation:questionnaire", "modeling:resume_experiment", "modeling:model_raters",
    "accounts:reissue_unused_links", "accounts:set_roles", "accounts:reissue_link", "corpus:decide",
    "corpus:apply_filter", "corpus:download", "modeling:download", "annotation:close_room", "jobs:progress",
    "jobs:cancel", "accounts:suspend", "annotation:reopen", "annotation:clear_flag", "annotation:reassign",
    "annotation:failures", "annotation:returned", "annotation:reopen_work", "modeling:resume",
    "modeling:contexts", "modeling:close_study", "modeling:ratings",
}  # fmt: skip


def run_job_inline(job):
    """Runs `job` in the test's transaction, whose rows are not visible to a worker."""
    result = import_string(job.definition.function)(job, Tracker())
    job.result = json.loads(json.dumps(result))
    job.state = "done"
    job.save()
    return job


def enqueue_and_run(kind, project, **parameters):
    return run_job_inline(enqueue_job(kind, project=project, user=None, **parameters))


def create_upload(project, name, content):
    return save_upload(project=project, files=[SimpleUploadedFile(name, content)])


def populate_project(cast):
    project = cast.project
    objects = SimpleNamespace(cast=cast)
    PaySettings.objects.create(project=project, rate="2.35")
    add_articles(project, ARTICLES[:1])
    objects.dialogue = create_finished_dialogue(
        project,
        cast.first,
        cast.second,
        [*MARATHON_UTTERANCES, "我的电话是13800138000。", "好的，记下了。"],
        seconds=9,
        pasted=0,
    )
    add_articles(project, ARTICLES[1:2])
    returned_dialogue = create_finished_dialogue(
        project, cast.first, cast.second, SAMPLE_DIALOGUES[1]["utterances"], SAMPLE_DIALOGUES[1]["scenario"]
    )
    objects.verdict = submit_review(
        cast.reviewer, returned_dialogue, "return", reasons=["copied"], comment="第二句重写", notes={"1": "太生硬"}
    )
    objects.returned = returned_dialogue
    cast.lead = create_member(project, "lead", "lead", team="北区")
    project.memberships.filter(user=cast.third).update(team=project.teams.get())
    objects.flag = objects.dialogue.revision.flags.get(kind="personal_data")
    objects.upload = create_upload(project, "news.jsonl", encode_json_lines(ARTICLES) + b"{broken\n")
    corpus_upload = create_upload(project, "corpus.jsonl", encode_json_lines(map(build_dialogue_record, range(6))))
    objects.jobs = [
        enqueue_and_run(jobs.IMPORT_ARTICLES, project, upload_id=objects.upload.pk, options={}),
        enqueue_and_run(jobs.IMPORT_CORPUS, project, upload_id=corpus_upload.pk, options={"mix": True}),
        enqueue_and_run(jobs.PREVIEW_FILTER, project, changes={"min_length": 10}),
        enqueue_and_run(jobs.APPLY_FILTER, project, changes={"min_length": 200}),
        enqueue_and_run(jobs.GUESS_AGAIN, project),
        enqueue_and_run(jobs.CREATE_RELEASE, project, seed=0),
        enqueue_and_run(
            annotation_jobs.TRY_RULES,
            project,
            settings=asdict(RoomSettings.get_for_project(project).get_rule_settings()),
        ),
    ]
    delivery_upload = create_upload(
        project,
        "d.jsonl",
        encode_json_lines([build_delivery_record(7), build_delivery_record(8), build_delivery_record(9, scenario="")]),
    )
    objects.uploads = {"corpus:preview_corpus": corpus_upload, "annotation:preview_delivery": delivery_upload}
    objects.delivery = enqueue_and_run(
        annotation_jobs.IMPORT_DELIVERY, project, upload_id=delivery_upload.pk, team_id=project.teams.get().pk
    )
    objects.batch = freeze_batch(project=project, actor=None, team_id=None, sample_size=1, seed=0, tracker=Tracker())
    submit_review(cast.reviewer, objects.batch.dialogues.get(priority=1))
    objects.jobs += [objects.delivery, enqueue_and_run(annotation_jobs.REOPEN_WORK, project, user_id=cast.third.pk)]
    objects.release = project.releases.get()
    (objects.run,) = start_runs(
        release=objects.release, user=cast.admin, settings_list=[Settings("random")], bertscore=False
    )
    run_job_inline(objects.run.job)
    objects.jobs.append(objects.run.job)
    objects.run.refresh_from_db()
    objects.jobs.append(
        run_job_inline(
            send_chat_message(
                run=objects.run, user=cast.admin, article=objects.dialogue.article, previous_job=None, text="你好"
            )
        )
    )
    objects.subset = save_subset(project=project, name="有标记的", parameters={"flag": "any"})
    objects.export = enqueue_and_run(jobs.EXPORT_DIALOGUES, project, dialogue_ids=[objects.dialogue.pk])
    objects.jobs += [
        objects.export,
        enqueue_and_run(annotation_jobs.SCAN_DIALOGUES, project),
        enqueue_and_run(modeling_jobs.SCORE_GROUPS, project, run_id=objects.run.pk, group_by="origin"),
        enqueue_and_run(
            modeling_jobs.EXPORT_RELEASE, project, release_id=objects.release.pk, format_name="chat", chat={}
        ),
    ]
    objects.experiment = create_experiment(
        access=get_user_access(project, cast.admin),
        kind="curve",
        releases=[objects.release],
        settings=Settings("bm25"),
        seeds=[0],
        bertscore=False,
    )
    objects.experiment.job.state = "cancelled"
    objects.experiment.job.save()
    rated_run = create_finished_run(objects.release, cast.admin, make_prefix_replier(5), "gru", True)
    create_finished_run(objects.release, cast.admin, make_prefix_replier(3), "gru")
    objects.study = create_reply_study(
        access=get_user_access(project, cast.admin), runs=[rated_run], design=StudyDesign([cast.admin, cast.third])
    )
    send_room_command(create_room(project, cast.second, cast.third), "A", "pause")
    objects.room = agree_on_scenario(create_room(project, cast.first, cast.second))
    send_utterances(objects.room, MARATHON_UTTERANCES[:6])
    objects.link = create_link(project=project, actor=None, team="北区", capacity=5, platform="prolific")
    participant = admit_participant(
        objects.link, browser_secret="s", consent_version=1, language="en", external_id="p1"
    )
    set_outcome(participant, Outcome.DONE)
    cast.guest = participant.user
    objects.payment = create_export(objects.link, "approvals", None)
    objects.webhook = create_webhook(project=project, url="http://localhost:9/hook", actor=None)
    objects.token = issue_token(user=cast.admin, name="scripts")
    return objects


def iter_routes(resolver=None, namespace="", parameters=()):
    """Yields the name of every route, with the names of its parameters."""
    for pattern in (resolver or get_resolver()).url_patterns:
        parameter_names = (*parameters, *pattern.pattern.regex.groupindex)
        if isinstance(pattern, URLResolver):
            yield from iter_routes(
                pattern, f"{pattern.namespace}:" if pattern.namespace else namespace, parameter_names
            )
        else:
            yield namespace + pattern.name, parameter_names


def build_route_url(name, parameters, objects):
    ids = {
        "project": objects.cast.project.pk,
        "user": objects.cast.third.pk,
        "article": objects.dialogue.article_id,
        "dialogue": (objects.returned if "rework" in name else objects.dialogue).pk,
        "flag": objects.flag.pk,
        "batch": objects.batch.pk,
        "room": objects.room.pk,
        "upload": objects.uploads.get(name, objects.upload).pk,
        "import": objects.cast.project.imports.order_by("id").first().pk,
        "release": objects.release.pk,
        "run": objects.run.pk,
        "leaderboard": objects.release.pk,
        "study": objects.study.pk,
        "job": (objects.delivery if "failures" in name else objects.jobs[2]).pk,
        "verdict": objects.verdict.pk,
        "team": objects.cast.project.teams.order_by("id").first().pk,
        "subset": objects.subset.pk,
        "export": objects.export.result["export"],
        "experiment": objects.experiment.pk,
        "link": objects.link.pk,
        "participant": objects.cast.guest.pk,
        "payment": objects.payment.pk,
        "webhook": objects.webhook.pk,
        "token": objects.link.token if name == "join" else 1,
        "secret": "none",
    }
    resource = name.removeprefix("api:").split("-")[0].replace("ies", "y").removesuffix("s")
    return reverse(name, kwargs={key: ids[resource if key == "pk" else key.removesuffix("_id")] for key in parameters})


def iter_page_urls(objects):
    for name, parameters in iter_routes():
        if name not in NON_PAGE_ROUTES and (name == "api:docs" or not name.startswith("api:")):
            yield name, build_route_url(name, parameters, objects)
    for job in objects.jobs:
        yield f"result:{job.kind}", reverse("jobs:job", args=[job.project_id, job.pk])
