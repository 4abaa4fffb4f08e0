"""A form that was rendered before someone else's change keeps that change, or shows both values."""

import pytest
from django.test import Client

from annotation.guidelines import get_guidelines_texts
from annotation.models import PaySettings, ReviewSettings, RoomSettings
from corpus.models import ArticleSettings
from tests.support.data import MARATHON, build_delivery_record
from tests.support.forms import RenderedForm
from tests.support.projects import add_articles, create_client, create_member, deliver_records, submit_review
from tests.support.site import run_job_inline


@pytest.fixture
def open_form(cast):
    client = create_client(cast.admin)
    return lambda path, selector: RenderedForm(client.get(f"/p/{cast.project.pk}/{path}"), selector)


def finish_job(project, response):
    job = project.jobs.latest("id")
    run_job_inline(job)
    return response.client.get(response.url)


@pytest.mark.parametrize(
    ("path", "model", "field", "other_field", "other_value"),
    [
        ("settings/rules/", RoomSettings, "min_turns", "idle_minutes", 33),
        ("settings/review/", ReviewSettings, "max_returns", "reasons", "跑题"),
        ("settings/rate/", PaySettings, "rate", "currency", "USD"),
    ],
)
def test_edits_of_different_fields_merge_and_edits_of_one_conflict(
    project, open_form, path, model, field, other_field, other_value
):
    PaySettings.objects.create(project=project, rate="2.50")
    first_form, second_form, third_form = (open_form(path, field) for _tab in range(3))
    assert first_form.submit(**{field: 7}).status_code == 302
    assert second_form.submit(**{other_field: other_value}).status_code == 302
    conflict = third_form.submit(**{field: 8})
    assert "was changed to “7" in conflict.text and "Your “8”" in conflict.text
    assert model.objects.values_list(field, other_field).get(project=project) == (7, other_value)
    assert RenderedForm(conflict, field).submit().status_code == 302
    assert model.objects.values_list(field, other_field).get(project=project) == (8, other_value)


def test_stale_quotas_and_guidelines_keep_a_newer_change(project, open_form):
    add_articles(project, [MARATHON])
    for form, edits in zip(
        [open_form("articles/", "sports") for _tab in range(2)], [{"sports": 5}, {"games": 6}], strict=True
    ):
        form.submit(**edits)
    assert ArticleSettings.get_for_project(project).quotas == {"sports": 5, "games": 6}
    forms = [open_form("settings/guidelines/", "en") for _tab in range(2)]
    forms[0].submit(en="Be kind.")
    forms[1].submit(**{"zh-hans": "请友善。"})
    assert get_guidelines_texts(project) == {"en": "Be kind.", "zh-hans": "请友善。"}


def test_editing_a_team_does_not_restore_a_removed_role(cast, open_form):
    user = create_member(cast.project, "deputy", "admin", "reviewer")
    first_form, second_form, third_form = (open_form("people/", f"/{user.pk}/roles/") for _tab in range(3))
    first_form.submit(roles=["reviewer"])
    second_form.submit(team="North")
    conflict = third_form.submit(team="South", follow=True)
    membership = user.memberships.get()
    assert (membership.roles, membership.team.name) == (["reviewer"], "North")
    assert "“North”" in conflict.text and "“South”" in conflict.text


def test_an_older_filter_preview_keeps_a_newer_block_list(project, open_form):
    def preview(**edits):
        return RenderedForm(finish_job(project, open_form("articles/filter/", "block_list").submit(**edits)), "/apply/")

    length_preview = preview(min_length=100)
    old_list_preview = preview(block_list="旧词")
    finish_job(project, preview(block_list="新词").submit())
    finish_job(project, length_preview.submit())
    conflict = old_list_preview.submit(follow=True)
    assert "“新词”" in conflict.text and "“旧词”" in conflict.text
    assert ArticleSettings.objects.values_list("min_length", "block_list").get(project=project) == (100, "新词")


def test_saving_an_older_rule_trial_keeps_a_newer_setting(project, open_form):
    trial_page = finish_job(project, open_form("settings/rules/", "min_turns").submit(min_turns=6, **{"try": ""}))
    open_form("settings/rules/", "min_turns").submit(idle_minutes=33)
    RenderedForm(trial_page, "min_turns").submit()
    assert RoomSettings.objects.values_list("min_turns", "idle_minutes").get(project=project) == (6, 33)


@pytest.mark.parametrize(
    ("path", "selector"),
    [("settings/rules/", "min_turns"), ("settings/review/", "max_returns"), ("articles/filter/", "min_length")],
)
def test_every_threshold_has_an_upper_bound(open_form, path, selector):
    form = open_form(path, selector)
    names = [name for name, values in form.values.items() if values and values[0].replace(".", "").isdigit()]
    for number in (99_999, 30_000):
        assert set(form.submit(**dict.fromkeys(names, number)).context["form"].errors) >= set(names)


def test_after_an_expired_session_sign_in_returns_to_the_page(project):
    page = f"/p/{project.pk}/runs/"
    expected = f"/sign-in/?next=http%3A%2F%2Ftestserver%2Fp%2F{project.pk}%2Fruns%2F"
    headers = {"Referer": f"http://testserver{page}"}
    assert Client().post(f"{page}cancel/", headers=headers).url == expected
    fragment = Client().get(page, headers=headers | {"HX-Request": "true"})
    assert (fragment["HX-Redirect"], fragment.content) == (expected, b"")


def test_changing_an_older_trial_keeps_newer_settings(project, open_form):
    finish_job(project, open_form("articles/filter/", "block_list").submit(block_list="旧词"))
    filter_path = f"articles/filter/?tried={project.jobs.latest('id').pk}"
    finish_job(project, open_form("settings/rules/", "min_turns").submit(min_turns=6, **{"try": ""}))
    ArticleSettings.objects.update(block_list="新词")
    RoomSettings.objects.update(idle_minutes=33)
    open_form(f"settings/rules/?tried={project.jobs.latest('id').pk}", "min_turns").submit()
    assert RoomSettings.objects.values_list("min_turns", "idle_minutes").get(project=project) == (6, 33)
    assert "“新词”" in open_form(filter_path, "block_list").submit(min_length=100).text


def test_a_stale_page_overrides_no_decision_and_reopens_no_later_verdict(cast, project, open_form):
    deliver_records(project, [build_delivery_record(1)])
    submit_review(cast.reviewer, project.dialogues.get(), "return")
    reopen_form = open_form(f"dialogues/{project.dialogues.get().pk}/", "/reopen/")
    deliver_records(project, [build_delivery_record(1, scenario="改过的场景")])
    submit_review(cast.reviewer, project.dialogues.get())
    reopen_form.submit(review_round=1)
    assert project.dialogues.get().state == "accepted"
    article = project.articles.get()
    for form, category in zip(
        [open_form(f"articles/{article.pk}/", "/decide/") for _tab in range(2)], ["unsuitable", "games"], strict=True
    ):
        response = form.submit(category=category, articles=article.pk, follow=True)
    assert "after you opened this page" in response.text and project.articles.get().reason == "unsuitable"
