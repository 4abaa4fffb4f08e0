from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from annotation.ledger import set_rate
from annotation.models import Credit, PaySettings
from annotation.progress.dashboard import build_dashboard
from annotation.progress.member_stats import compute_annotator_stats
from annotation.progress.statements import build_statement
from annotation.rework.reopening import reopen_verdict
from corpus.models import ArticleSettings
from duologue.files.csv_export import format_csv
from duologue.text.units import split_units
from tests.annotation.test_rework import confirm_current_draft
from tests.support.data import ARTICLES, MARATHON, MARATHON_UTTERANCES, build_delivery_record
from tests.support.projects import (
    add_articles,
    create_client,
    create_finished_dialogue,
    create_member,
    create_room,
    deliver_records,
    get_user_access,
    send_room_command,
    submit_review,
)
from tests.support.site import populate_project


@pytest.fixture
def accepted_dialogue(project, cast):
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    submit_review(cast.reviewer, dialogue)
    return dialogue


def test_a_rewrite_is_paid_once_and_a_past_statement_never_changes(project, cast, accepted_dialogue):
    admin_access = get_user_access(project, cast.admin)
    today = timezone.localdate()
    Credit.objects.update(day=today - timedelta(days=40), rate=2.5, currency="CNY")
    PaySettings.objects.update(rate=2.5)

    def get_amounts(start_days_ago, end_days_ago):
        lines = build_statement(
            admin_access, start=today - timedelta(days=start_days_ago), end=today - timedelta(days=end_days_ago)
        )
        return {line.user.username: str(line.amount) for line in lines}

    reopen_verdict(access=admin_access, dialogue=accepted_dialogue)
    submit_review(cast.reviewer, accepted_dialogue, "return")
    assert get_amounts(30, 0) == {"first": "-2.50", "second": "-2.50"}
    confirm_current_draft(accepted_dialogue, cast.first, cast.second)
    submit_review(cast.reviewer, accepted_dialogue)
    assert get_amounts(30, 0) == {"first": "0.00", "second": "0.00"}
    assert get_amounts(60, 31) == get_amounts(60, 0) == {"first": "2.50", "second": "2.50"}


def test_amounts_use_the_rate_that_an_admin_stored_and_ignore_query_parameters(project, cast, accepted_dialogue):
    url = f"/p/{project.pk}/statement/"
    admin_client = create_client(cast.admin)
    annotator_client = create_client(cast.first)

    def get_lines():
        lines = annotator_client.get(f"{url}?rate=9999").context["lines"]
        return [(line.accepted, line.reversed_count, str(line.amount), line.currency) for line in lines]

    rate_url = f"/p/{project.pk}/settings/rate/"
    annotator_client.post(rate_url, {"rate": "9999", "currency": "CNY", "prices_earlier_work": "on"})
    assert admin_client.post(rate_url, {"rate": "", "currency": "CNY"}).context["form"].errors
    assert get_lines() == [(1, 0, "None", "")] and "has no rate yet" in annotator_client.get(url).text
    for rate, currency in (("2.50", "CNY"), ("3", "USD")):
        assert (
            admin_client.post(rate_url, {"rate": rate, "currency": currency, "prices_earlier_work": "on"}).status_code
            == 302
        )
        assert get_lines() == [(1, 0, "2.50", "CNY")]
    reopen_verdict(access=get_user_access(project, cast.admin), dialogue=accepted_dialogue)
    submit_review(cast.reviewer, accepted_dialogue)
    assert get_lines() == [(1, 1, "0.00", "CNY"), (1, 0, "3.00", "USD")]
    assert dict(admin_client.get(url).context["totals"]) == {"CNY": 0, "USD": 6}


def test_a_reversal_without_a_rate_gets_the_rate_of_the_credit_that_it_reverses(project, cast, accepted_dialogue):
    last_month = timezone.localdate() - timedelta(days=40)
    Credit.objects.update(day=last_month)
    reopen_verdict(access=get_user_access(project, cast.admin), dialogue=accepted_dialogue)
    for rate, day in ((2, last_month), (5, timezone.localdate())):
        set_rate(project_id=project.pk, actor=cast.admin, rate=Decimal(rate), currency="CNY", price_until=day)
    assert sorted(Credit.objects.values_list("quantity", "rate")) == [(-1, 2), (-1, 2), (1, 2), (1, 2)]


def test_statement_csv_is_excel_compatible_and_scoped_to_the_user(project, cast, accepted_dialogue):
    submit_review(
        cast.reviewer,
        project.dialogues.get(pk=deliver_records(project, [build_delivery_record(1)], "北区")[0]["dialogue"]),
    )
    set_rate(
        project_id=project.pk, actor=cast.admin, rate=Decimal("1.5"), currency="CNY", price_until=timezone.localdate()
    )

    def get_csv_lines(user):
        content = create_client(user).get(f"/p/{project.pk}/statement/", {"csv": ""}).content
        assert content.startswith(b"\xef\xbb\xbf")
        return content.decode().splitlines()[1:]

    assert get_csv_lines(cast.first) == [",first,,1,0,1,1.50,1.50,CNY,Dialogues"]
    assert get_csv_lines(create_member(project, "lead", "lead", team="北区")) == [
        "北区,,Deliveries,1,0,1,1.50,1.50,CNY,Dialogues"
    ]
    assert len(get_csv_lines(cast.admin)) == 3
    assert format_csv([["=cmd()", " @a", "007", "7", Decimal("-1.5")]]) == '\ufeff\'=cmd(),\' @a,"=""007""",7,-1.5\r\n'


def test_dashboard_and_annotator_statistics(project, cast, accepted_dialogue):
    add_articles(project, ARTICLES[1:3])
    submit_review(cast.reviewer, create_finished_dialogue(project, cast.first, cast.third), "return")
    abandoned_room = create_room(project, cast.second, cast.third)
    send_room_command(abandoned_room, abandoned_room.seats.get(user=cast.second).speaker, "leave")
    ArticleSettings.get_for_project(project).apply_changes({"quotas": {"sports": 5, "technology": 0}}).save()
    project.dialogues.update(accepted_on=F("accepted_on") - timedelta(days=1))
    metrics = build_dashboard(project)
    assert [(row["topic"], row["accepted"], row["target"]) for row in metrics.topics] == [
        ("sports", 1, 5),
        ("entertainment", 0, 3),
    ]
    assert metrics.forecast == timezone.localdate() + timedelta(days=14)  # 7 remaining, at 0.5 a day
    assert (metrics.first_pass_yield, metrics.days[-2]["value"], metrics.articles_left) == (0.5, 1, 3)
    assert metrics.pairs == {"distinct": 3, "most": 1, "total": 3}
    first_stats, second_stats = compute_annotator_stats(
        project, [user.memberships.get() for user in (cast.first, cast.second)]
    )
    assert (
        first_stats.accepted,
        first_stats.returned,
        first_stats.abandoned,
        first_stats.partners,
        second_stats.abandoned,
    ) == (1, 1, 0, 2, 1)
    assert (
        second_stats.utterance_length == len(split_units("".join(MARATHON_UTTERANCES[1::2]))) / 10
        and second_stats.copy_rate == 0
    )


EXPECTED_QUERY_COUNTS = {
    "overview/": 20,
    "review/": 11,
    "review/quality/": 16,
    "review/batches/{batch}/": 14,
    "dialogues/": 19,
    "dialogues/{dialogue}/": 19,
    "dialogues/{returned}/rework/": 14,
    "annotators/": 11,
    "annotators/{user}/": 9,
    "statement/": 8,
    "people/": 9,
    "audit/": 8,
    "articles/": 14,
    "rooms/": 9,
}


def test_query_counts_do_not_grow_with_the_project(project, cast):
    seeded = populate_project(cast)
    ids = {
        "dialogue": seeded.dialogue.pk,
        "returned": seeded.returned.pk,
        "user": cast.first.pk,
        "batch": seeded.batch.pk,
    }

    def count_queries():
        query_counts = {}
        for path in EXPECTED_QUERY_COUNTS:
            client = create_client(cast.first if "rework" in path else cast.admin)
            url = f"/p/{project.pk}/{path.format(**ids)}"
            client.get(url)
            with CaptureQueriesContext(connection) as queries:
                assert client.get(url).status_code in (200, 302)
            query_counts[path] = len(queries)
        return query_counts

    assert count_queries() == EXPECTED_QUERY_COUNTS
    for result in deliver_records(project, map(build_delivery_record, range(20, 40)), "南区"):
        reviewer = create_member(project, result["id"], "annotator", "reviewer", team="东区")
        submit_review(reviewer, project.dialogues.get(pk=result["dialogue"]), "discard")
    assert count_queries() == EXPECTED_QUERY_COUNTS
