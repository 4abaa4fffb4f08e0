import pytest
from django.test import Client

from annotation.models import Credit
from annotation.rework.editing import reassign_speaker
from annotation.rework.reopening import can_reopen_verdict
from corpus.dialogues.masking import get_flagged_text
from duologue.accounts.credentials import issue_token
from duologue.accounts.members import reissue_link, update_membership
from duologue.accounts.models import User
from duologue.errors import BadInput
from duologue.site.backup.tables import dump_rows, get_backup_models, load_applied_schema
from duologue.site.removal import remove_person
from tests.corpus.test_releases import create_test_release
from tests.support.data import MARATHON, MARATHON_UTTERANCES
from tests.support.projects import (
    PASSWORD,
    add_articles,
    create_client,
    create_finished_dialogue,
    get_user_access,
    submit_review,
)
from tests.support.servers import Installation
from tests.support.site import populate_project


def dump_database():
    return b"".join(
        line
        for model in get_backup_models(load_applied_schema()).values()
        for lines in dump_rows(model)
        for line in lines
    ).decode()


@pytest.mark.parametrize(("choice", "state"), [("keep", "accepted"), ("withdraw", "withdrawn")])
def test_removal_anonymizes_the_user_and_keeps_or_withdraws_their_dialogues(cast, choice, state):
    User.objects.filter(pk=cast.first.pk).update(username="wang-xiaoming", name="王小明")
    person = User.objects.get(pk=cast.first.pk)
    access = get_user_access(cast.project, cast.admin)
    seeded = populate_project(cast)
    membership = person.memberships.get()
    submit_review(cast.reviewer, seeded.dialogue)
    create_test_release(cast.project)
    update_membership(access=access, membership=membership, roles=["annotator", "reviewer"])
    reissue_link(membership=membership, actor=cast.admin)
    speaker = seeded.returned.authorships.get(user=person).speaker
    reassign_speaker(access=access, dialogue=seeded.returned, speaker=speaker, assignee=cast.third.memberships.get())
    person_client = create_client(person)
    token = issue_token(user=person, name="王小明的脚本")
    credit_count = Credit.objects.count()
    assert dump_database().count("wang-xiaoming") == 4

    url = f"/p/{cast.project.pk}/people/{person.pk}/remove/"
    assert create_client(cast.admin).get(url).context["releases"] == [2]
    assert create_client(cast.admin).post(url, {"dialogues": choice}).status_code == 302

    assert "wang-xiaoming" not in dump_database() and "王小明" not in dump_database()
    seeded.dialogue.refresh_from_db()
    seeded.room.refresh_from_db()
    assert (seeded.dialogue.state, Credit.objects.count()) == (state, credit_count)
    assert seeded.room.phase not in seeded.room.LIVE
    assert can_reopen_verdict(access, seeded.dialogue) == (choice == "keep")
    assert "sign-in" in person_client.get("/projects/")["Location"]
    assert Client().get("/api/v1/projects/", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert Client().post("/sign-in/", {"username": "wang-xiaoming", "password": PASSWORD}).status_code == 200
    with pytest.raises(BadInput, match="has been removed"):
        reissue_link(membership=cast.project.memberships.get(user=person), actor=cast.admin)


def test_admin_cannot_remove_self_or_a_member_of_a_project_they_do_not_manage(cast):
    cast.elsewhere.memberships.create(user=cast.first, is_annotator=True)
    for person, expected_error in ((cast.admin, "yourself"), (cast.first, "not in charge")):
        with pytest.raises(BadInput, match=expected_error):
            remove_person(access=get_user_access(cast.project, cast.admin), person=person, withdraw=False)
    headers = {"Authorization": f"Bearer {issue_token(user=cast.admin, name='t')}"}
    payload = {"person": cast.second.pk, "dialogues": "keep"}
    response = Client().post(
        f"/api/v1/projects/{cast.project.pk}/removals/", payload, "application/json", headers=headers
    )
    assert response.json() == {"releases": []} and not User.objects.filter(username="second").exists()


def test_a_removed_name_is_masked_where_it_was_typed(cast):
    User.objects.filter(pk=cast.first.pk).update(name="Ann")
    add_articles(cast.project, [MARATHON])
    texts = [f"Ann，{MARATHON_UTTERANCES[0]}", f"Anna和ann，{MARATHON_UTTERANCES[1]}", *MARATHON_UTTERANCES[2:]]
    dialogue = create_finished_dialogue(cast.project, cast.first, cast.second, texts)
    person = User.objects.get(pk=cast.first.pk)
    remove_person(access=get_user_access(cast.project, cast.admin), person=person, withdraw=False)
    (flag,) = dialogue.revision.flags.filter(kind="personal_data")
    assert get_flagged_text(flag) == "Ann"


_REMOVE_AND_COUNT = """
from duologue.site.startup import open_database
open_database()
from django.conf import settings
from duologue.accounts.models import User
from duologue.site.removal import erase_person
def count_occurrences():
    return sum(file.read_bytes().count(b"wang-xiaoming") for file in settings.HOME.glob("*.sqlite3*"))
person = User.objects.create(username="wang-xiaoming")
print(count_occurrences() > 0)
erase_person(person, actor=person, withdraw=False)
print(count_occurrences())
"""


@pytest.mark.slow
def test_a_removed_name_is_in_no_file_of_an_open_sqlite_database(tmp_path):
    result = Installation(tmp_path, DATABASE_URL="").run("shell", "--no-imports", "-c", _REMOVE_AND_COUNT)
    assert result.stdout.split() == ["True", "0"], result.stderr
