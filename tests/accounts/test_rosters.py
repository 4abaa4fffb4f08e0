import pytest

from duologue.accounts.models import User
from duologue.accounts.roster_files import build_pasted_source, read_roster
from tests.support.data import PUBLIC_DATA
from tests.support.forms import RenderedForm
from tests.support.projects import create_client


def read_pasted(text):
    return [entry[1:] for entry in read_roster(build_pasted_source(text)).entries]


@pytest.mark.parametrize(
    "text",
    [
        "用户名,姓名,角色,团队\nyu7,余小雨,标注员、审核员,三组",
        "yu7，余小雨，标注员、审核员，三组",
        "yu7、余小雨、标注员、审核员、三组",
        "yu7\t余小雨\t标注员，审核员\t三组",
        "序号\t账号\t姓名\t岗位\t组别\n1\tyu7\t余小雨\t标注员兼审核员\t三组",
        "Group;Role;Login;Full name\n三组;Annotator and Reviewer;yu7;余小雨",
        "用户名 姓名 角色 团队\nyu7　余小雨  标注员/审核员 三组",
        "yu7；余小雨；标注员、审核员；三组",
        "1. yu7 余小雨 annotator+reviewer 三组",
        "| 用户名 | 姓名 | 角色 | 团队 |\n|:--|---|--:|---|\n| yu7 | 余小雨 | 标注员、审核员 | 三组 |",
    ],
)
def test_each_pasted_layout_gives_the_same_person(text):
    assert read_pasted(text) == [("yu7", "余小雨", ["annotator", "reviewer"], "三组", "")]


def test_spaces_in_names_and_roles_are_not_delimiters():
    assert [row[0] for row in read_pasted("Robin Example\nSam Example")] == ["Robin Example", "Sam Example"]
    assert read_pasted("robin,Robin Example,Team lead,Group") == [("robin", "Robin Example", ["lead"], "Group", "")]
    assert read_pasted("robin,,lead,Team Lead Ops")[0][3] == "Team Lead Ops"
    for text in ("1.余小雨（审核员）", "余小雨：审核员"):
        assert read_pasted(text) == [("余小雨", "", ["reviewer"], "", "")]
    assert read_pasted("robin team lead East") == [("robin", "", ["lead"], "East", "")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("yu7,余小雨,标注员,审核员", "is a role, not a team"),
        ("yu7,余小雨,标注员,审核员,三组", "too many cells"),
        ("robin reviewer, lead East", "contains a role"),
        ("yu7 余小雨 三组", "is no role"),
    ],
)
def test_an_ambiguous_row_has_an_error(text, message):
    assert message in read_pasted(text)[0][-1]


@pytest.mark.public_data
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("roles-joined", [("lan01", "annotator reviewer", "一组"), ("shi02", "annotator", "一组")]),
        ("headers-chinese", [("lan01", "reviewer", "一组"), ("shi02", "annotator", "二组")]),
        ("header-group", [("wren01", "reviewer", "North"), ("ash02", "annotator", "South")]),
        ("spaces", [("lan01", "annotator", "一组"), ("shi02", "annotator", "二组")]),
        ("markdown-table", [("lan01", "reviewer", "一组"), ("shi02", "annotator", "二组")]),
        ("team-lead", [("wren01", "lead", "North"), ("ash02", "annotator", "North")]),
    ],
)
def test_roster_cases(name, expected):
    rows = read_pasted((PUBLIC_DATA.parent / f"cases/rosters/{name}.txt").read_text(encoding="utf-8"))
    assert [(username, " ".join(roles), team + error) for username, _name, roles, team, error in rows] == expected


def test_the_preview_stores_nothing_until_it_is_confirmed(cast):
    client = create_client(cast.admin)
    url = f"/p/{cast.project.pk}/people/"
    invalid = client.post(url, {"form": "roster", "pasted": "username,role\nyu7,boss"})
    assert "is no role" in invalid.text and "Add everyone" not in invalid.text
    preview = client.post(url, {"form": "roster", "pasted": "username,role,shift\nyu7,reviewer,night"})
    assert "These columns are not used: shift" in preview.text and not User.objects.filter(username="yu7").exists()
    assert "/link/" in RenderedForm(preview, "entries").submit().text
    assert cast.project.memberships.get(user__username="yu7").roles == ["reviewer"]
