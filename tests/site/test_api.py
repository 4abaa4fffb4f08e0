import httpx
import pytest
from django.core.management import call_command

from duologue.accounts.credentials import issue_token
from tests.support.data import ARTICLES, build_dialogue_record, encode_json_lines
from tests.support.projects import create_finished_dialogue
from tests.support.servers import wait_until


def test_the_schema_is_valid(db, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yml")
    assert "/api/v1/projects/{project_id}/verdicts/" in (tmp_path / "schema.yml").read_text()


@pytest.mark.slow
def test_end_to_end_workflow_through_the_api(live, cast):
    api = httpx.Client(
        base_url=f"http://127.0.0.1:{live.serve().port}/api/v1/projects/{cast.project.pk}/",
        headers={"Authorization": f"Bearer {issue_token(user=cast.admin, name='test')}"},
        trust_env=False,
    )

    def get_finished_job(job_id):
        job = api.get(f"jobs/{job_id}/").json()
        return job if job["finished_at"] else None

    def wait_for_job_result(job_id):
        job = wait_until(lambda: get_finished_job(job_id), 60)
        assert job["state"] == "done", job["error"]
        return job["result"]

    created_person = api.post("people/", json={"username": "新人", "roles": ["annotator"]}).json()
    assert "/link/" in created_person["link"]
    updated_person = api.put(f"people/{created_person['person']['id']}/", json={"roles": ["reviewer"]}).json()
    assert updated_person["roles"] == ["reviewer"]
    assert api.post("people/", json={"username": "outsider", "roles": []}).json() == {
        "detail": "The username outsider belongs to someone else."
    }

    imported = wait_for_job_result(
        api.post("imports/articles/", files={"files": ("a.jsonl", encode_json_lines(ARTICLES))}).json()["id"]
    )
    assert (imported["accepted"], imported["held"], imported["rejected"]) == (9, 1, {"too_short": 1, "sensitive": 1})
    (held_article,) = api.get("articles/", params={"status": "held", "search": "木工课"}).json()["results"]
    assert api.post("articles/decide/", json={"articles": [held_article["id"]], "category": "education"}).json() == {
        "accepted": 1
    }
    page = api.get("articles/", params={"limit": 7}).json()
    assert len(page["results"]) + len(api.get(page["next"]).json()["results"]) == 12

    dialogue = create_finished_dialogue(cast.project, cast.first, cast.second)
    verdict = {"dialogue": dialogue.pk, "decision": "accept"}
    assert [api.post("verdicts/", json=verdict).status_code for _ in range(2)] == [201, 400]
    assert len(api.get(f"dialogues/{dialogue.pk}/").json()["utterances"]) == 20
    corpus = {"files": ("c.jsonl", encode_json_lines(map(build_dialogue_record, range(3))))}
    import_job = api.post("imports/corpus/", files=corpus, data={"mix": True}).json()
    assert wait_for_job_result(import_job["id"])["dialogues"] == 3
    assert api.get("reports/counts/").json()["total"] == {"articles": 4, "dialogues": 4, "utterances": 80}

    release_id = wait_for_job_result(api.post("releases/", json={}).json()["id"])["release"]
    report = api.get("reports/corpus/").json()
    del report["cost"], report["grounding"]["by_annotator"], report["grounding"]["by_team"]  # only a project has these
    assert api.get(f"releases/{release_id}/report/").json() == report
    assert api.get(f"releases/{release_id}/download/").content.startswith(b"PK")
    run = api.post("runs/", json={"release": release_id, "model": "bm25", "bertscore": False}).json()
    assert wait_for_job_result(run["job"])["metrics"] == api.get(f"runs/{run['id']}/").json()["record"]["metrics"]
