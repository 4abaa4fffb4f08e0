from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from duologue.accounts.credentials import issue_link, issue_token
from duologue.accounts.models import ApiToken, SignInLink, User
from tests.support.projects import PASSWORD, create_client

NEW_PASSWORD = {"new_password1": "a fresh long one", "new_password2": "a fresh long one"}


def test_a_link_is_consumed_only_by_post_and_then_requires_a_password(cast, client):
    other_device = create_client(cast.first)
    link = issue_link(user=cast.first)
    issue_token(user=cast.first, name="from before")
    assert [Client().get(link).status_code for _ in range(2)] == [200, 200]
    client.post(link)
    assert client.get("/projects/").url == "/account/password/"
    client.post("/account/password/", NEW_PASSWORD)
    assert client.get("/projects/").status_code == 200
    assert Client().post(link).status_code == 410
    assert not cast.first.tokens.exists()
    assert other_device.get("/projects/").url.startswith("/sign-in/")
    assert Client().post("/sign-in/", {"username": "ＦIRST", "password": "a fresh long one"}).status_code == 302


def test_a_link_is_stored_hashed_and_is_invalid_once_expired_or_replaced(cast, client):
    old_link, new_link = issue_link(user=cast.first), issue_link(user=cast.first)
    assert (client.get(old_link).status_code, client.get(new_link).status_code) == (410, 200)
    assert new_link.split("/")[-1] not in str(SignInLink.objects.values())
    SignInLink.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert client.post(new_link).status_code == 410


def test_the_first_admin_link_works_once_and_survives_a_weak_password(db, client):
    link = issue_link(user=None)
    assert client.post(link, {"username": "boss", "password1": "123", "password2": "123"}).status_code == 200
    assert client.post(link, {"username": "boss", "password1": PASSWORD, "password2": PASSWORD}).status_code == 302
    assert Client().post(link, {"username": "late", "password1": PASSWORD, "password2": PASSWORD}).status_code == 410
    assert list(User.objects.values_list("username", "is_site_admin")) == [("boss", True)]


@pytest.mark.slow
def test_failed_sign_ins_are_throttled_per_account_and_a_link_still_works(cast, client):
    for attempt in range(10):
        client.post("/sign-in/", {"username": ["first", "FIRST"][attempt % 2], "password": "wrong"})
    assert client.post("/sign-in/", {"username": "first", "password": PASSWORD}).status_code == 429
    assert client.post("/sign-in/", {"username": "second", "password": PASSWORD}).status_code == 302
    assert client.post(issue_link(user=cast.first)).url == "/account/password/"


def test_a_token_is_shown_once_stored_hashed_and_revocable(cast):
    client = create_client(cast.admin)
    secret = client.post("/account/", {"name": "scripts"}).context["secret"]
    assert "already have a token" in client.post("/account/", {"name": "scripts"}).text
    api_client = Client(headers={"Authorization": f"Bearer {secret}"})
    assert [project["name"] for project in api_client.get("/api/v1/projects/").json()["results"]] == ["main"]
    assert secret not in client.get("/account/").text + str(ApiToken.objects.values())
    revoke_url = f"/account/tokens/{ApiToken.objects.get().pk}/revoke/"
    create_client(cast.first).post(revoke_url)
    assert api_client.get("/api/v1/projects/").status_code == 200
    client.post(revoke_url)
    assert api_client.get("/api/v1/projects/").status_code == 401
