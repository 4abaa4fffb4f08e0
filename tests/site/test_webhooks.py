import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import standardwebhooks
from django.utils import timezone

from corpus.jobs import APPLY_FILTER
from duologue.accounts.models import User
from duologue.jobs import webhooks
from duologue.jobs.models import WebhookDelivery
from duologue.jobs.runner import run_job
from duologue.jobs.services import enqueue_job
from tests.support.data import MARATHON
from tests.support.projects import add_articles, create_api_client, create_finished_dialogue, submit_review


class Receiver(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        self.server.requests.append((self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()


@pytest.fixture
def receiver(project):
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.requests, server.status = [], 204
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        client = create_api_client(User.objects.create(username="root", is_site_admin=True))
        url = f"http://127.0.0.1:{server.server_port}/secret-path"
        server.secret = client.post(
            f"/api/v1/projects/{project.pk}/webhooks/", {"url": url}, "application/json"
        ).json()["secret"]
        yield server
        server.shutdown()


def test_accepted_dialogues_and_finished_jobs_are_sent_signed(transactional_db, project, cast, receiver):
    add_articles(project, [MARATHON])
    submit_review(cast.reviewer, dialogue := create_finished_dialogue(project, cast.first, cast.second))
    job = enqueue_job(APPLY_FILTER, project=project, user=cast.admin, changes={})
    run_job(job.pk)
    for _round in range(2):
        webhooks.send_due_webhooks()
    accepted, finished = (standardwebhooks.Webhook(receiver.secret).verify(*request) for request in receiver.requests)
    assert (accepted["type"], accepted["data"]["dialogue"]) == ("dialogue.accepted", dialogue.pk)
    assert (finished["type"], finished["data"]["job"], finished["data"]["state"]) == ("job.finished", job.pk, "done")
    assert "secret-path" not in str(list(project.audit.values()))


def test_a_failed_delivery_is_retried_with_the_same_id_and_kept(project, receiver):
    receiver.status = 307
    webhooks.queue_webhook_events(project.pk, "job.finished", [{}])
    for _attempt in range(12):
        webhooks.send_due_webhooks()
        webhooks.send_due_webhooks()
        WebhookDelivery.objects.exclude(due_at=None).update(due_at=timezone.now())
    assert len(receiver.requests) == 9 and WebhookDelivery.objects.get().error == "HTTP 307"
    receiver.status = 200
    webhooks.retry_failed_deliveries(project.webhooks.get())
    webhooks.send_due_webhooks()
    assert not WebhookDelivery.objects.exists()
    assert len({headers["webhook-id"] for _body, headers in receiver.requests}) == 1
