"""The project that `serve --demo` adds."""

import json
from collections.abc import Sequence

from django.conf import settings
from django.db import transaction

from annotation.models import RoomSettings
from annotation.review.deliveries import import_delivery
from corpus.articles.importing import import_articles
from corpus.articles.parsing import ImportOptions
from corpus.dialogues.importing import CorpusOptions, import_corpus
from corpus.releases.building import create_release
from corpus.releases.options import ReleaseOptions
from duologue.accounts.credentials import issue_link
from duologue.accounts.models import Project, Role, User
from duologue.errors import BadInput
from duologue.files.sources import Source, build_memory_source
from duologue.site.demo.samples import add_sample_defects, load_sample_articles, load_sample_dialogues
from duologue.tracker import Tracker
from modeling.engine.settings import Settings
from modeling.runs.starting import start_runs

DEMO_PROJECT_NAME = "示例 Sample (model-written)"
DEMO_SOURCE = "Duologue's sample data, model-written"
DEMO_USER_ROLES = {
    "demo-annotator-1": Role.ANNOTATOR,
    "demo-annotator-2": Role.ANNOTATOR,
    "demo-reviewer": Role.REVIEWER,
    "demo-admin": Role.ADMIN,
}


def issue_demo_links() -> dict[str, str]:
    project = Project.objects.filter(name=DEMO_PROJECT_NAME).first() or _create_project()
    # A browser keeps separate cookies for localhost and 127.0.0.1, so one person can be both annotators.
    origins = {"demo-annotator-2": settings.PUBLIC_URL.replace("//localhost", "//127.0.0.1")}
    users = User.objects.filter(memberships__project=project, username__in=DEMO_USER_ROLES).order_by("id")
    return {user.username: issue_link(user=user, origin=origins.get(user.username, "")) for user in users}


@transaction.atomic
def _create_project() -> Project:
    project = Project.objects.create(name=DEMO_PROJECT_NAME)
    for username, role in DEMO_USER_ROLES.items():
        if User.objects.filter_by_username(username).exists():
            raise BadInput(f"The sample project needs the username {username}, which is taken.")
        user = User(username=username)
        user.set_unusable_password()
        user.save()
        project.memberships.create(user=user, **{f"is_{role}": True})
    RoomSettings.objects.create(project=project, min_turns=3)  # one person types both sides
    tracker = Tracker()
    articles = _build_sources("articles.json", load_sample_articles())
    import_articles(project=project, sources=articles, options=ImportOptions(), tracker=tracker)
    pending_dialogue, *accepted_dialogues = load_sample_dialogues()
    corpus = _build_sources("dialogues.json", accepted_dialogues)
    import_corpus(project=project, sources=corpus, options=CorpusOptions(source=DEMO_SOURCE, mix=True), tracker=tracker)
    delivery = _build_sources("delivery.json", [add_sample_defects(pending_dialogue)])
    import_delivery(project=project, sources=delivery, tracker=tracker)
    # A worker executes the run, so it does not delay the server's start.
    start_runs(
        release=create_release(project=project, options=ReleaseOptions(), tracker=tracker),
        user=User.objects.get(username="demo-admin"),
        settings_list=[Settings("bm25")],  # it needs neither PyTorch nor a download
        bertscore=False,
    )
    return project


def _build_sources(name: str, records: Sequence[object]) -> list[Source]:
    return [build_memory_source(name, json.dumps(records).encode())]
