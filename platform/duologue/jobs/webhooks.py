"""Sends events to a project's webhooks, signed as the Standard Webhooks specification says, at least once each."""

import secrets
import uuid
from base64 import b64encode
from collections.abc import Iterable
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import orjson
from django.core.exceptions import ValidationError
from django.core.validators import URLValidator
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.translation import gettext as _

from duologue.accounts.audit import Action, record_audit_entry
from duologue.accounts.models import Project, User
from duologue.errors import BadInput
from duologue.jobs.models import Webhook, WebhookDelivery

RETRY_SECONDS = (5, 60, 300, 1_800, 7_200, 18_000, 36_000, 36_000)

_TIMEOUT_SECONDS = 10
_CLAIM_DURATION = timedelta(seconds=60)
_DELIVERIES_PER_ROUND = 200


def _get_host(url: str) -> str:
    """For the audit log, which project admins read: the rest of an address often holds a secret."""
    return urlsplit(url).hostname or ""


@transaction.atomic
def create_webhook(*, project: Project, url: str, actor: User | None) -> Webhook:
    """Returns the existing webhook if `url` has one."""
    try:
        URLValidator(["http", "https"])(url)
    except ValidationError as error:
        raise BadInput(_("Give an address that starts with http:// or https://.")) from error
    secret = "whsec_" + b64encode(secrets.token_bytes(32)).decode()
    webhook, is_new = project.webhooks.get_or_create(url=url, defaults={"secret": secret})
    if is_new:
        record_audit_entry(project.pk, actor, Action.SETTINGS, "Webhook", added=_get_host(url))
    return webhook


@transaction.atomic
def delete_webhook(webhook: Webhook, actor: User | None) -> None:
    record_audit_entry(webhook.project_id, actor, Action.SETTINGS, "Webhook", removed=_get_host(webhook.url))
    webhook.delete()


def retry_failed_deliveries(webhook: Webhook) -> None:
    webhook.deliveries.filter(attempt_count__gt=0).update(due_at=timezone.now(), attempt_count=0)


def queue_webhook_events(project_id: int, event_type: str, payloads: Iterable[dict[str, Any]]) -> None:
    if not (webhook_ids := list(Webhook.objects.filter(project=project_id).values_list("id", flat=True))):
        return
    now = timezone.now()
    bodies = [
        orjson.dumps({"type": event_type, "timestamp": now, "data": {"project": project_id, **payload}}).decode()
        for payload in payloads
    ]
    WebhookDelivery.objects.bulk_create(
        WebhookDelivery(webhook_id=webhook_id, event_id=f"msg_{uuid.uuid4().hex}", body=body, due_at=now)
        for body in bodies
        for webhook_id in webhook_ids
    )


def _post_delivery(client: Any, delivery: WebhookDelivery) -> str:
    """Returns the error, or "". The answer's body is not read, and a redirect is not followed."""
    import httpx2
    import standardwebhooks

    now = timezone.now()
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.event_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(delivery.webhook.secret).sign(
            delivery.event_id, now, delivery.body
        ),
    }
    try:
        with client.stream("POST", delivery.webhook.url, content=delivery.body, headers=headers) as response:
            return "" if response.is_success else f"HTTP {response.status_code}"
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        return type(error).__name__


def _send_deliveries(client: Any, webhook_id: int) -> None:
    """Stops at the first failure, so that a receiver that is down delays no other."""
    due = WebhookDelivery.objects.filter(webhook=webhook_id, due_at__lte=timezone.now())
    for delivery in due.select_related("webhook").order_by("due_at", "id")[:_DELIVERIES_PER_ROUND]:
        if not due.filter(pk=delivery.pk).update(due_at=timezone.now() + _CLAIM_DURATION):
            continue  # another process has it
        row = WebhookDelivery.objects.filter(pk=delivery.pk)
        if error := _post_delivery(client, delivery):
            delays = RETRY_SECONDS[delivery.attempt_count :]
            due_at = timezone.now() + timedelta(seconds=delays[0]) if delays else None
            row.update(attempt_count=F("attempt_count") + 1, due_at=due_at, error=error)
            return
        row.delete()


def send_due_webhooks() -> None:
    due = WebhookDelivery.objects.filter(due_at__lte=timezone.now())
    if webhook_ids := list(due.values_list("webhook", flat=True).distinct()):
        import httpx2

        with httpx2.Client(timeout=_TIMEOUT_SECONDS) as client:
            for webhook_id in webhook_ids:
                _send_deliveries(client, webhook_id)
