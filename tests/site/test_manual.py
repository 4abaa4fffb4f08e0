import re

from tests.support.data import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md")]


def get_link_targets(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))


def get_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_has_a_target():
    for page in PAGES:
        for name, anchor in get_link_targets(page):
            target = page.parent / (name or page.name)
            assert target.exists() and (not anchor or anchor in get_anchors(target)), (page.name, name, anchor)


def test_readme_links_to_every_page():
    assert {ROOT / name for name, _anchor in get_link_targets(PAGES[0])} >= set(PAGES[1:])
