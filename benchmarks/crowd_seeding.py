"""The database side of `crowd.py`. Called through `support.call_in_installation`, with Django set up."""

import random
from collections import defaultdict
from decimal import Decimal

from annotation.crowd.funnel import build_funnel
from annotation.crowd.links import create_link
from annotation.crowd.payouts import get_due_payments
from annotation.models import Credit, JoinLink
from benchmarks import support
from duologue.accounts.models import Project
from tests.support.projects import add_articles, configure_project, create_member, submit_review


def create_study(settings, capacity):
    project = Project.objects.get(name="default")
    configure_project(project, **settings)
    rng = random.Random(0)
    add_articles(
        project, [{"label": "体育", "text": support.generate_article(rng, "体育", 800)[1]} for _ in range(capacity)]
    )
    link = create_link(project=project, actor=None, team="crowd", capacity=capacity, platform="prolific")
    return {"project_id": project.pk, "token": link.token, "codes": link.codes}


def accept_dialogues_and_read_ledger():
    link = JoinLink.objects.get()
    reviewer = create_member(link.project, "reviewer", "reviewer")
    for dialogue in link.project.dialogues.all():
        submit_review(reviewer, dialogue)
    cents = defaultdict(lambda: dict.fromkeys(Credit.Kind.values, 0))
    for user_id, kind, quantity, rate in Credit.objects.values_list("user", "kind", "quantity", "rate"):
        cents[user_id][kind] += int(100 * quantity * rate)
    bonuses = get_due_payments(link)["bonuses"]
    participants = {
        row.external_id: {
            "code": row.code,
            "cents": cents[row.pk],
            "bonus_cents": int(100 * bonuses.get(row, Decimal())),
        }
        for row in link.participants.all()
    }
    return {"participants": participants, "funnel": build_funnel(link)}
