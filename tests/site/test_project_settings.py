"""A project's settings as a file, through the command line, the pages and the API."""

import tomllib

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given, settings
from hypothesis import strategies as st

from annotation.protocol_templates import TEMPLATE_LABELS
from duologue.accounts.models import Project, User
from duologue.errors import BadInput
from duologue.site.project_settings.documents import iter_changes, nest_values
from duologue.site.project_settings.services import apply_settings, export_settings, read_settings
from tests.support.data import generate_news_text
from tests.support.forms import RenderedForm
from tests.support.projects import add_articles, configure_project, create_api_client, create_client
from tests.support.site import run_job_inline

SETTINGS = """
template = "wizard"
language = "en"
questionnaire = [{ text = "好吗？", kind = "choice", choices = ["好", "不好"] }]

[articles]
topics = ["finance", "sports"]
sensitive = ["politics"]

[rules]
min_turns = 6
max_turns = 9

[speakers.B]
role = "Guide"

[review]
flag_terms = ["微信", "红包"]

[pay]
rate = 2.35

[guidelines]
en = "Be kind.\\nSay {min_turns} things."
zh-hans = "请友善地聊天，用自己的话说一说这篇文章，不要照抄。"
"""
MODEL = {"filled_by": "model", "endpoint": "http://localhost:1/v1", "model": "m"}


@pytest.mark.parametrize("template", TEMPLATE_LABELS)
def test_a_new_project_differs_from_its_template_in_nothing(db, cli, template):
    assert cli.json("project", "create", "p", "--template", template)["project"] == "p"
    assert cli.run("project", "export", "--project", "p").stdout == f'template = "{template}"\n'
    assert "exists already" in cli.run("project", "create", "p").stderr


def test_an_unknown_template_creates_nothing(db, cli):
    assert "'wizard'" in cli.run("project", "create", "p", "--template", "wizzard").stderr
    assert not Project.objects.filter(name="p").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
def test_an_applied_file_is_what_export_gives(project, cli, tmp_path, encoding):
    configure_project(project, review={"second_review_percent": 10})
    (tmp_path / "s.toml").write_bytes(SETTINGS.replace("\n", "\r\n").encode(encoding))
    command = ("project", "apply", "s.toml", "--project", "main")
    audit_count = project.audit.count()
    preview = cli.json(*command, "--dry-run")
    assert export_settings(project) == {"template": "naturalconv"} and project.audit.count() == audit_count
    assert cli.json(*command) == preview and {"rules.min_turns", "speakers.B.role"} <= set(preview["changed_keys"])
    assert cli.json(*command)["changed_keys"] == []
    assert tomllib.loads(cli.run("project", "export", "--project", "main").stdout) == tomllib.loads(SETTINGS)
    subjects = {"Project", "Protocol", "RoomSettings", "ReviewSettings", "PaySettings", "Guidelines"}
    assert subjects <= set(project.audit.values_list("subject", flat=True))


def test_applying_filters_the_stored_articles_again(project, cli, tmp_path):
    add_articles(project, [{"text": generate_news_text("财经", 0), "topic": "财经"}])
    (tmp_path / "s.toml").write_text('[articles]\ntopics = ["finance"]\n')
    assert project.articles.get().status == "rejected"
    cli.json("project", "apply", "s.toml", "--project", "main")
    assert (project.articles.get().status, project.articles.get().topic) == ("accepted", "finance")
    configure_project(project, articles={"topics": ["sports"]})
    run_job_inline(project.jobs.get(kind="apply_filter"))
    assert project.articles.get().status == "rejected"


def test_applying_leaves_alone_what_the_file_does_not_name(project):
    configure_project(project, template="wizard", speakers={"B": {"role": "向导"}}, rules={"min_turns": 7})
    assert list(configure_project(project, template="wizard", speakers={"A": {"role": "游客"}})) == ["speakers.A.role"]
    configure_project(project, language="en")
    speaker = read_settings(project)["speakers"]["B"]
    assert speaker["role"] == "向导" and speaker["instructions"].startswith("Your partner")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"rules": {"min_turn": 6}}, "There is no key rules.min_turn. The nearest is rules.min_turns."),
        ({"speaker": {}}, "The nearest is speakers."),
        ({"speakers": {"A": {"visibility": "none"}}}, "The nearest is speakers.A.article_visibility."),
        ({"questionnaire": [{"txt": "a"}]}, "The nearest is questionnaire[0].text."),
        ({"rules": {"min_turns": "6"}}, "rules.min_turns: Give a whole number."),
        ({"rules": {"min_turns": 201}}, "rules.min_turns: Ensure this value is less than or equal to 200."),
        ({"rules": {"max_turns": 3}}, "rules.max_turns: It is below"),
        ({"pay": {"rate": 1.234}}, "pay.rate: Ensure that there are no more than 2 decimal places."),
        ({"protocol": {"scenario": "assigned"}}, "protocol.scenarios: List"),
        ({"template": "duconv", "speakers": {"B": {"sees_goal": True}}}, "would show the article"),
        ({"template": "wizard", "speakers": {"A": {"must_cite": True}}}, "speakers.A.must_cite"),
        ({"speakers": {"A": MODEL, "B": MODEL}}, "must be a person"),
        ({"speakers": {"B": MODEL | {"endpoint": "http://me:secret@host/v1"}}}, "speakers.B.endpoint"),
        ({"speakers": {"B": MODEL | {"key_variable": "sk-secret"}}}, "speakers.B.key_variable"),
    ],
)
def test_an_invalid_document_names_its_key_and_changes_nothing(project, document, message):
    before = read_settings(project)
    with pytest.raises(BadInput) as error:
        configure_project(project, pairing={"idle_minutes": 3}, **document)
    assert message in str(error.value) and read_settings(project) == before


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2**65) | st.floats() | st.sampled_from(["", "a\0", "title", "甲"]),
    lambda items: (
        st.lists(items, max_size=2) | st.dictionaries(st.sampled_from(["text", "A", "name"]), items, max_size=2)
    ),
    max_leaves=3,
)


def test_any_value_of_any_key_is_stored_or_refused_with_a_message(project):
    document = read_settings(project)
    keys = [key for table in document for key, _change in iter_changes({table: document[table]}, {table: {}})]

    @settings(max_examples=120)
    @given(st.sampled_from(sorted({*keys, *document, "speakers.A.rules", "speakers.B.prompt", "pay.rate"})), VALUES)
    def check(key, value):
        try:
            changes = apply_settings(project=project, document=nest_values({key: value}), actor=None, dry_run=True)
        except BadInput as error:
            assert key.split(".")[0] in str(error)
        else:
            assert all(changed_key.startswith(key) for changed_key in changes)

    check()
    assert read_settings(project) == document


def test_only_a_site_admin_names_an_endpoint(cast):
    url, body = f"/api/v1/projects/{cast.project.pk}/settings/", {"settings": {"speakers": {"B": MODEL}}}
    client = create_api_client(cast.admin)
    assert "site admin" in client.post(url, body, "application/json").json()["detail"]
    configure_project(cast.project, **body["settings"])
    body = {"settings": {"speakers": {"B": {"prompt": "简短些"}}}}
    assert client.post(url, body, "application/json").json() == {"changed_keys": ["speakers.B.prompt"]}
    assert client.get(url).json()["speakers"] == {"B": MODEL | {"prompt": "简短些"}}
    body = {"settings": {"speakers": {"B": {"key_variable": "DUOLOGUE_MODEL_KEY_OTHER"}}}}
    assert client.post(url, body, "application/json").status_code == 400
    User.objects.filter(pk=cast.admin.pk).update(is_site_admin=True)
    reply = client.post("/api/v1/projects/", {"name": "new", "template": "duconv"}, "application/json").json()
    assert export_settings(Project.objects.get(pk=reply["id"])) == {"template": "duconv"}


def test_the_page_previews_a_file_before_applying_it(cast):
    client, url = create_client(cast.admin), f"/p/{cast.project.pk}/settings/"
    preview = client.post(url, {"file": SimpleUploadedFile("s.toml", SETTINGS.encode())})
    assert "rules.max_turns" in preview.text and export_settings(cast.project)["template"] == "naturalconv"
    assert client.post(url, {"text": preview.context["form"]["text"].value(), "apply": ""}).status_code == 302
    assert tomllib.loads(client.get(f"{url}settings.toml").text)["rules"] == {"min_turns": 6, "max_turns": 9}
    assert "line 1" in client.post(url, {"text": "= broken", "apply": ""}).text


def test_a_stale_protocol_form_keeps_the_other_admins_change(cast):
    configure_project(cast.project, template="duconv")
    client, url = create_client(cast.admin), f"/p/{cast.project.pk}/settings/protocol/"
    form = RenderedForm(client.get(url), "speakers.A.role")
    assert form.submit().status_code == 302 and "speakers" not in export_settings(cast.project)
    configure_project(cast.project, speakers={"A": {"role": "向导"}})
    response = form.submit(**{"speakers.B.must_cite": "on"})
    assert list(response.context["form"].errors) == ["speakers.B.must_cite"]
    form.submit(**{"speakers.B.role": "游客", "questionnaire[0].text": "", "questionnaire[1].text": "好吗"})
    exported = export_settings(cast.project)
    assert exported["speakers"] == {"A": {"role": "向导"}, "B": {"role": "游客"}}
    assert exported["questionnaire"] == [{"text": "好吗"}]
