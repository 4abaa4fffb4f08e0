import pytest

from duologue.accounts.members import add_member, reissue_link, update_membership
from duologue.accounts.models import User
from duologue.accounts.roster import add_roster_members
from duologue.accounts.roster_files import build_pasted_source, read_roster
from duologue.errors import BadInput
from duologue.files.sources import build_memory_source
from tests.corpus.test_article_files import build_workbook
from tests.support.projects import create_client, create_member, get_user_access


def import_roster(cast, name, content):
    invitations = add_roster_members(
        access=get_user_access(cast.project, cast.admin),
        entries=read_roster(build_memory_source(name, content)).entries,
    )
    return [
        (
            invitation.membership.user.username,
            invitation.membership.user.name,
            invitation.membership.roles,
            bool(invitation.link),
        )
        for invitation in invitations
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "username,name,role\n1001,甲,\n1002,乙,Reviewer\n".encode()),
        ("a.csv", "人员表\r\n\r\n角色;姓名;工号\r\n标注员;甲;1001\r\n审核员;乙;1002\r\n".encode("gbk")),
        ("a.txt", "1001\t甲\n1002\t乙\treviewer\n".encode("utf-16")),
        ("a.xlsx", build_workbook([["用户名", "姓名", "角色"], [1001, "甲", None], [1002, "乙", "审核员"]])),
    ],
)
def test_a_roster_is_imported_from_each_format_and_encoding(cast, name, content):
    assert import_roster(cast, name, content) == [
        ("1001", "甲", ["annotator"], True),
        ("1002", "乙", ["reviewer"], True),
    ]


@pytest.mark.parametrize(
    ("rows", "message"), [("a,,boss", "Row 2: “boss” is no role"), ("NEW", "twice"), ("outsider", "someone else")]
)
def test_an_invalid_row_rolls_back_the_roster(cast, rows, message):
    with pytest.raises(BadInput, match=message):
        import_roster(cast, "a.csv", f"new,,\n{rows}\n".encode())
    assert not User.objects.filter_by_username("new").exists()


@pytest.mark.parametrize("pasted_text", ["小红 审核员 北京", "小红、红红、审核员、北京", "小红，reviewer，北京"])
def test_pasted_rows_are_parsed_and_a_username_in_another_team_is_rejected(cast, pasted_text):
    access = get_user_access(cast.project, cast.admin)
    (invitation,) = add_roster_members(access=access, entries=read_roster(build_pasted_source(pasted_text)).entries)
    assert (invitation.membership.user.username, invitation.membership.roles, str(invitation.membership.team)) == (
        "小红",
        ["reviewer"],
        "北京",
    )
    with pytest.raises(BadInput, match="namesake"):
        add_roster_members(
            access=access, entries=read_roster(build_pasted_source(pasted_text.replace("北京", "上海"))).entries
        )


def test_an_existing_user_gains_a_role_and_no_link(cast):
    assert import_roster(cast, "a.csv", b"first,reviewer") == [("first", "", ["annotator", "reviewer"], False)]


def test_an_admin_cannot_issue_a_link_for_an_account_with_roles_they_do_not_manage(cast):
    assert reissue_link(membership=cast.first.memberships.get(), actor=cast.admin).link
    site_admin = User.objects.create(username="boss", is_site_admin=True)
    for username in ("outsider", "boss"):
        invitation = add_member(
            access=get_user_access(cast.project, site_admin), username=username, roles=["annotator"]
        )
        with pytest.raises(BadInput, match="Ask a site admin"):
            reissue_link(membership=invitation.membership, actor=cast.admin)


def test_clearing_roles_revokes_access_and_an_admin_cannot_demote_themselves(cast):
    update_membership(
        access=get_user_access(cast.project, cast.admin), membership=cast.first.memberships.get(), roles=[]
    )
    assert get_user_access(cast.project, cast.first) is None
    with pytest.raises(BadInput):
        update_membership(
            access=get_user_access(cast.project, cast.admin),
            membership=cast.admin.memberships.get(),
            roles=["reviewer"],
        )


def test_a_lead_manages_and_sees_only_the_annotators_of_their_own_team(cast):
    import_roster(cast, "a.csv", b"username,role,team\nfirst,,North\nreviewer,,North\nsecond,,South\n")
    lead = create_member(cast.project, "lead", "lead", team="North")
    access = get_user_access(cast.project, lead)
    members = {member.user.username: member for member in cast.project.memberships.all()}
    assert str(add_member(access=access, username="new", roles=["annotator"]).membership.team) == "North"
    page = create_client(lead).get(f"/p/{cast.project.pk}/people/").context["page"]
    assert [member.user.username for member in page] == ["first", "lead", "new", "reviewer"]
    assert reissue_link(membership=members["first"], actor=lead).link
    for forbidden_call in [
        lambda: add_member(access=access, username="second", roles=["annotator"]),
        lambda: add_member(access=access, username="boss", roles=["admin"]),
        lambda: update_membership(access=access, membership=members["first"], roles=["annotator"], team="South"),
        lambda: update_membership(access=access, membership=members["reviewer"], roles=[]),
        lambda: reissue_link(membership=members["reviewer"], actor=lead),
        lambda: reissue_link(membership=members["second"], actor=lead),
    ]:
        with pytest.raises(BadInput):
            forbidden_call()
    assert not User.objects.filter_by_username("boss").exists()


def test_suspension_ends_access_and_role_and_setting_changes_are_audited(cast):
    client = create_client(cast.admin)
    base_url = f"/p/{cast.project.pk}"
    client.post(f"{base_url}/people/{cast.first.pk}/suspend/", {"suspended": "yes"})
    assert get_user_access(cast.project, cast.first) is None
    client.post(f"{base_url}/people/{cast.second.pk}/roles/", {"roles": ["reviewer"], "team": "North"})
    client.post(f"{base_url}/articles/", {"dialogues_per_article": 2})
    assert list(cast.project.audit.order_by("id").values_list("actor__username", "subject", "details")) == [
        ("admin", "first", {"suspended": {"from": False, "to": True}}),
        (
            "admin",
            "second",
            {
                "is_annotator": {"from": True, "to": False},
                "is_reviewer": {"from": False, "to": True},
                "team__name": {"from": None, "to": "North"},
            },
        ),
        ("admin", "ArticleSettings", {"dialogues_per_article": {"from": 3, "to": 2}}),
    ]
    assert "每篇文章的对话数: 3 → 2" in client.get(f"{base_url}/audit/", headers={"Accept-Language": "zh-CN"}).text
