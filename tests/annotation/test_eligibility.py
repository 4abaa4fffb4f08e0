import pytest

from annotation.eligibility import WorkBlocker, get_work_blockers
from annotation.guidelines import acknowledge_guidelines, publish_guidelines
from annotation.rework import editing
from duologue.errors import BadInput
from tests.support.data import ARTICLES, MARATHON
from tests.support.projects import (
    add_articles,
    create_client,
    create_finished_dialogue,
    create_room,
    get_user_access,
    send_room_command,
    submit_review,
)


@pytest.fixture
def returned_dialogue(project, cast):
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    submit_review(cast.reviewer, dialogue, "return")
    return dialogue


def test_each_ineligible_user_gets_their_first_blocker(project, cast):
    publish_guidelines(project=project, user=cast.admin, texts={"zh-hans": "新的须知"})
    acknowledge_guidelines(project=project, user=cast.third, version=2)
    project.memberships.filter(user=cast.second).update(suspended=True)
    users = [cast.first, cast.second, cast.third, cast.reviewer, cast.outsider]
    assert get_work_blockers(project.pk, [user.pk for user in users]) == {
        cast.first.pk: WorkBlocker.GUIDELINES_UNREAD,
        cast.second.pk: WorkBlocker.SUSPENDED,
        cast.reviewer.pk: WorkBlocker.NOT_ANNOTATOR,
        cast.outsider.pk: WorkBlocker.NOT_ANNOTATOR,
    }


def test_article_report_opens_no_new_room_with_a_suspended_partner(project, cast):
    add_articles(project, ARTICLES[:2])
    room = create_room(project, cast.first, cast.second)
    project.memberships.filter(user=cast.second).update(suspended=True)
    send_room_command(room, "A", "report", text="不合适")
    assert project.rooms.get().phase == "abandoned"


def test_rework_requires_acknowledging_new_guidelines(project, cast, returned_dialogue):
    publish_guidelines(project=project, user=cast.admin, texts={"zh-hans": "新的须知"})
    client = create_client(cast.first)
    url = f"/p/{project.pk}/dialogues/{returned_dialogue.pk}/rework/"
    assert client.get(url).url.endswith("/guidelines/")
    response_text = client.post(url, {"text_0": "刚写好的一句话"}).text
    assert "must first acknowledge" in response_text and "刚写好的一句话" in response_text
    acknowledge_guidelines(project=project, user=cast.first, version=2)
    assert client.get(url).status_code == 200


def test_speaker_cannot_be_reassigned_to_a_former_author(project, cast, returned_dialogue):
    def reassign(speaker, user):
        membership = project.memberships.get(user=user)
        editing.reassign_speaker(
            access=get_user_access(project, cast.admin),
            dialogue=returned_dialogue,
            speaker=speaker,
            assignee=membership,
        )

    reassign("A", cast.third)
    for speaker in "AB":
        with pytest.raises(BadInput, match="first has had this article already"):
            reassign(speaker, cast.first)
