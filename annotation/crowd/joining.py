"""Admits an arrival through a join link, and lets them return."""

from contextlib import suppress
from ipaddress import ip_address, ip_network

from django.conf import settings
from django.core.cache import cache
from django.db import transaction
from django.db.models import F
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac
from django.utils.translation import gettext as _

from annotation.crowd.aliases import get_alias
from annotation.crowd.consent import get_consent_row
from annotation.crowd.progress import get_next_stage
from annotation.models import CrowdSettings, JoinLink, Participant
from duologue.accounts.locks import lock_project
from duologue.accounts.models import User
from duologue.errors import BadInput

MAX_ARRIVALS_PER_ADDRESS = 150  # in one window and web process: enough for a lecture hall
RATE_WINDOW_SECONDS = 600


def is_within_rate_limit(link: JoinLink, address: str, action: str) -> bool:
    """Counts one `action`, in memory: an address is not stored. An IPv6 subscriber has a whole /64."""
    with suppress(ValueError):
        if (parsed := ip_address(address)).version == 6:
            address = str(getattr(parsed, "ipv4_mapped", None) or ip_network((parsed, 64), strict=False))
    key = f"{action}:{link.token}:{address.replace(' ', '')[:60]}"
    cache.add(key, 0, RATE_WINDOW_SECONDS)
    with suppress(ValueError):  # the window has just ended
        return cache.incr(key) <= MAX_ARRIVALS_PER_ADDRESS
    return True


def increment_counter(link: JoinLink, name: str) -> None:
    JoinLink.objects.filter(pk=link.pk).update(**{name: F(name) + 1})


def get_refusal(link: JoinLink, external_id: str) -> str:
    """Returns why this arrival cannot join, or ""."""
    if external_id and Participant.objects.filter(project=link.project_id, external_id=external_id).exists():
        return _(
            "Someone has joined with this id already. If that was you, go on in the same browser, or open the resume "
            "link that you were shown. The researchers can send you a new one."
        )
    if not link.is_active:
        return _("This link has expired, or was revoked.")
    return _("All places are taken. Thank you for your interest.") if link.participants.count() >= link.capacity else ""


@transaction.atomic
def admit_participant(
    link: JoinLink, *, browser_secret: str, consent_version: int, language: str, **platform_ids: str
) -> Participant:
    """A request that is repeated with the same `browser_secret`, as after a lost answer, gets the same account."""
    lock_project(link.project_id)
    link.refresh_from_db()
    username = "guest-" + salted_hmac("guest", f"{link.token} {browser_secret}", algorithm="sha256").hexdigest()[:14]
    if participant := link.participants.filter(user__username=username).first():
        return participant
    if refusal := get_refusal(link, platform_ids.get("external_id", "")):
        raise BadInput(refusal)
    if consent_version != get_consent_row(link.project_id).version:
        raise BadInput(_("This text has just changed. Please read it again."))
    user = User(username=username, is_guest=True)
    user.set_unusable_password()
    user.save()
    user.name = get_alias(link.project, user.pk)
    User.objects.filter(pk=user.pk).update(name=user.name)
    link.project.memberships.create(user=user, team_id=link.team_id, is_annotator=True)
    stage = Participant.Stage.APPROVAL
    return link.participants.create(
        user=user,
        project_id=link.project_id,
        consent_version=consent_version,
        consent_language=language,
        stage=stage if link.needs_approval else get_next_stage(stage, CrowdSettings.get_for_project(link.project_id)),
        **platform_ids,
    )


def _derive_resume_secret(user: User) -> str:
    """It depends on the password's hash, so a new sign-in link or a password revokes it."""
    return salted_hmac("resume link", f"{user.pk} {user.password}", algorithm="sha256").hexdigest()[:32]


def get_resume_url(user: User) -> str:
    return settings.PUBLIC_URL + reverse("resume", args=[user.pk, _derive_resume_secret(user)])


def find_resuming_user(user_id: int, secret: str) -> User | None:
    user = User.objects.filter(pk=user_id, is_guest=True, is_active=True).first()
    return user if user and constant_time_compare(secret, _derive_resume_secret(user)) else None
