from annotation import jobs
from annotation.forms import RoomSettingsForm
from annotation.models import RoomSettings
from tests.support.data import MARATHON
from tests.support.projects import add_articles, create_client, create_finished_dialogue
from tests.support.site import enqueue_and_run


def test_thresholds_can_be_previewed_without_saving(project, cast):
    add_articles(project, [MARATHON])
    dialogue = create_finished_dialogue(project, cast.first, cast.second)
    client = create_client(cast.admin)
    url = f"/p/{project.pk}/settings/rules/"
    form_data = RoomSettingsForm(instance=RoomSettings.get_for_project(project)).initial | {"min_turns": 11}
    client.post(url, form_data | {"try": ""})
    result = enqueue_and_run(jobs.TRY_RULES, project, **project.jobs.get().parameters).result
    assert result["rules"][0] == {"rule": "turns", "now": 0, "then": 1} and result["examples"][0]["id"] == dialogue.pk
    assert RoomSettings.get_for_project(project).min_turns == 10
    client.post(url, form_data)
    assert RoomSettings.get_for_project(project).min_turns == 11
