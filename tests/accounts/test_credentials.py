import re

import pytest
from django.test import Client

from duologue.accounts.credentials import issue_token
from duologue.accounts.members import add_member, reissue_link, update_membership
from duologue.accounts.models import AuditEntry, User
from duologue.errors import BadInput
from duologue.site.removal import remove_person
from tests.support.forms import RenderedForm
from tests.support.projects import PASSWORD, create_client, create_member, get_user_access


def change_member(cast, user, **changes):
    membership = cast.project.memberships.get(user=user)
    update_membership(
        access=get_user_access(cast.project, cast.admin), membership=membership, **{"roles": membership.roles} | changes
    )


def is_link_valid(link):
    return Client().get(link).status_code == 200


def find_links(response):
    return re.findall(r'data-username="[^"]*">([^<]+)<', response.text)


@pytest.mark.parametrize(
    ("username", "changes"),
    [
        ("new", {"roles": ["annotator", "admin"]}),
        ("new", {"team": "South"}),
        ("lead", {"roles": ["annotator"]}),
        ("lead", {"suspended": True}),
    ],
)
def test_a_link_is_valid_only_while_its_issuer_could_issue_it(cast, username, changes):
    lead = create_member(cast.project, "lead", "lead", team="North")
    link = add_member(access=get_user_access(cast.project, lead), username="new", roles=["annotator"]).link
    assert is_link_valid(link)
    change_member(cast, User.objects.get(username=username), **changes)
    client = Client()
    assert client.post(link).status_code == 410 and "_auth_user_id" not in client.session


def test_a_password_change_revokes_the_link(cast):
    link = reissue_link(membership=cast.first.memberships.get(), actor=cast.admin).link
    new_password = "another long passphrase"
    form = {"old_password": PASSWORD, "new_password1": new_password, "new_password2": new_password}
    assert create_client(cast.first).post("/account/password/", form).status_code == 302
    assert not is_link_valid(link)


def test_suspension_from_the_last_project_revokes_the_link_permanently(cast):
    site_admin = User.objects.create(username="boss", is_site_admin=True)
    cast.elsewhere.memberships.create(user=cast.second, is_annotator=True)
    users = [cast.first, cast.second]
    links = [reissue_link(membership=cast.project.memberships.get(user=user), actor=site_admin).link for user in users]
    for user in users:
        change_member(cast, user, suspended=True)
    with pytest.raises(BadInput, match="is suspended"):
        reissue_link(membership=cast.first.memberships.get(), actor=site_admin)
    change_member(cast, cast.first, suspended=False)
    assert list(map(is_link_valid, links)) == [False, True]


def test_reloading_the_links_page_shows_the_same_link_and_a_stale_page_revokes_none(cast):
    client = create_client(cast.admin)
    url = f"/p/{cast.project.pk}/people/"
    form, stale_form = (RenderedForm(client.get(url), f"/{cast.first.pk}/link/") for _tab in range(2))
    links = find_links(form.submit())
    assert find_links(form.submit()) == links
    assert "no new link was issued" in stale_form.submit(follow=True).text
    assert is_link_valid(links[0])
    assert Client().post(links[0]).status_code == 302
    assert not find_links(form.submit(follow=True)) and not is_link_valid(links[0])
    assert find_links(RenderedForm(client.get(url), f"/{cast.first.pk}/link/").submit()) != links

    add_form = RenderedForm(client.get(url), "username")
    first_links, reloaded_links = (find_links(add_form.submit(username="new", form="person")) for _time in range(2))
    assert first_links == reloaded_links and is_link_valid(first_links[0])


def test_any_role_can_be_suspended_and_is_told_so(cast):
    admin_client = create_client(cast.admin)
    url = f"/p/{cast.project.pk}/people/"
    site_admin = create_member(cast.project, "boss", "annotator")
    User.objects.filter(pk=site_admin.pk).update(is_site_admin=True)
    staff = [
        cast.reviewer,
        create_member(cast.project, "lead", "lead", team="North"),
        create_member(cast.project, "admin2", "admin"),
    ]
    page = admin_client.get(url).text
    assert f"/{site_admin.pk}/suspend/" not in page
    assert (
        "cannot be suspended"
        in admin_client.post(f"{url}{site_admin.pk}/suspend/", {"suspended": "yes"}, follow=True).text
    )
    for user in staff:
        assert f"/{user.pk}/suspend/" in page
        admin_client.post(f"{url}{user.pk}/suspend/", {"suspended": "yes"})
        client = create_client(user)
        assert "You are suspended in main" in client.get("/", follow=True).text
        response = client.get(f"/p/{cast.project.pk}/dialogues/")
        assert response.status_code == 403 and "You are suspended in main" in response.text
    response = admin_client.post(url, {"form": "person", "username": "reviewer", "role": "annotator"})
    assert "until an admin ends the suspension" in response.text


def test_a_username_can_be_changed_and_removal_erases_both_names(cast):
    client = create_client(cast.admin)
    reissue_link(membership=cast.first.memberships.get(), actor=cast.admin)
    form = RenderedForm(client.get(f"/p/{cast.project.pk}/people/{cast.first.pk}/name/"), "username")
    assert "belongs to someone else" in form.submit(username="SECOND").text
    assert form.submit(username="lan01").status_code == 302
    assert Client().post("/sign-in/", {"username": "lan01", "password": PASSWORD}).status_code == 302
    response = client.put(
        f"/api/v1/projects/{cast.project.pk}/people/{cast.first.pk}/",
        {"roles": ["annotator"], "username": "lan02"},
        "application/json",
        headers={"Authorization": f"Bearer {issue_token(user=cast.admin, name='t')}"},
    )
    assert response.json()["username"] == "lan02"
    remove_person(
        access=get_user_access(cast.project, cast.admin), person=User.objects.get(pk=cast.first.pk), withdraw=False
    )
    assert not re.search("first|lan0", str(list(AuditEntry.objects.values_list("subject", "details"))))
