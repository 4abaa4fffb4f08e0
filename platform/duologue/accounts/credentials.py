"""Sign-in links and API tokens. Only a hash of each secret is stored."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from duologue.accounts.access import can_issue_link, is_suspended_everywhere
from duologue.accounts.models import ApiToken, SignInLink, User
from duologue.errors import BadInput

LINK_EXPIRY_DAYS = 7

_LINK_LIFETIME = timedelta(days=LINK_EXPIRY_DAYS)


def _hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_request_key() -> str:
    """Return the key that a page sends with its requests for links. It holds the time of rendering."""
    return f"{timezone.now().timestamp()}_{secrets.token_hex(16)}"


def _derive_secret(user: User, request_key: str) -> str:
    return salted_hmac("sign-in link", f"{user.pk} {user.password} {request_key}", algorithm="sha256").hexdigest()[:40]


def _build_link_url(secret: str, origin: str = "") -> str:
    return (origin or settings.PUBLIC_URL) + reverse("accounts:link", args=[secret])


@transaction.atomic
def issue_link(*, user: User | None, issuer: User | None = None, request_key: str = "", origin: str = "") -> str:
    """Create a sign-in link, revoke the earlier links of `user`, and return the URL.

    With user=None, the link creates the first admin. Each web process prints one, and using any revokes them all.
    """
    secret = _derive_secret(user, request_key) if user and request_key else secrets.token_urlsafe(24)
    if user and is_suspended_everywhere(user):
        raise BadInput(_("%(name)s is suspended. End the suspension first.") % {"name": user})
    if user:
        user.links.all().delete()
    expires_at = timezone.now() + _LINK_LIFETIME
    SignInLink.objects.create(user=user, issuer=issuer, secret_hash=_hash_secret(secret), expires_at=expires_at)
    return _build_link_url(secret, origin)


def find_issued_link(user: User, request_key: str) -> str | None:
    """Return the URL that was issued for `request_key` if it is still valid, so that a reload shows it again."""
    secret = _derive_secret(user, request_key)
    return _build_link_url(secret) if request_key and find_link(secret) else None


def is_request_stale(user: User, request_key: str) -> bool:
    """Whether `user` has signed in, or got another link, since the page with `request_key` was rendered."""
    if not (match := re.match(r"[0-9]{10}\.[0-9]+", request_key)):
        return False
    rendered_at = datetime.fromtimestamp(float(match[0]), UTC)
    has_signed_in = user.last_login is not None and user.last_login > rendered_at
    return has_signed_in or user.links.filter(expires_at__gt=rendered_at + _LINK_LIFETIME).exists()


def find_link(secret: str) -> SignInLink | None:
    """Return the link if it is unexpired, and its issuer could issue it now."""
    links = SignInLink.objects.filter(secret_hash=_hash_secret(secret), expires_at__gt=timezone.now())
    link = links.select_related("user", "issuer").first()
    if link is None or link.user is None:
        return link
    is_authorized = link.issuer is None or can_issue_link(link.issuer, link.user)
    return link if is_authorized and not is_suspended_everywhere(link.user) else None


def _consume_secret(secret: str) -> None:
    link = find_link(secret)
    if link is None or not SignInLink.objects.filter(pk=link.pk).delete()[0]:
        raise BadInput(_("This link has been used or has expired."))


@transaction.atomic
def consume_link(*, secret: str, user: User) -> None:
    """Consume the link, and revoke the password and API tokens of `user` to lock out any previous holder."""
    _consume_secret(secret)
    user.tokens.all().delete()
    user.set_unusable_password()
    user.save(update_fields=["password"])


@transaction.atomic
def create_first_admin(*, secret: str, user: User) -> None:
    _consume_secret(secret)
    SignInLink.objects.filter(user=None).delete()
    user.is_site_admin = True
    user.save()


def issue_token(*, user: User, name: str) -> str:
    secret = f"duo_{secrets.token_urlsafe(32)}"
    ApiToken.objects.create(user=user, name=name, secret_hash=_hash_secret(secret))
    return secret


def get_token_owner(secret: str) -> User | None:
    return User.objects.filter(tokens__secret_hash=_hash_secret(secret), is_active=True).first()


def get_throttled_username(request: HttpRequest, credentials: Mapping[str, str] | None) -> str:
    """Return the normalized username, so that failed sign-ins count against one account in any case or width."""
    return User.normalize_username((credentials or request.POST).get("username") or "").strip().lower()
