"""The manual, against itself and against the source."""

import re

from tests.harness.host import CHECKOUT

PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md"), *CHECKOUT.glob("sdk/*/README.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert len(PAGES) > 10 and broken == []


def test_the_keys_that_need_no_approval_are_the_harmless_options():
    table = (CHECKOUT / "spec/option_table.c").read_text()
    harmless = re.findall(r'^    {"([\w-]+)",.*\bHARMLESS\b', table, re.M)
    sentence = re.search(r"needs no approval if(.*?)\.\s", prose(CHECKOUT / "docs/config.md"), re.S)
    assert sorted(re.findall(r"`(.*?)`", sentence[1])) == sorted(harmless)


def test_the_code_that_contributors_are_shown_is_there():
    page = prose(CHECKOUT / "docs/contributing.md")
    named = re.findall(r"`([\w/-]+\.[ch])(?:: (\w+))?`", page)
    missing = [
        (path, function)
        for path, function in named
        if function and f" {function}(" not in (CHECKOUT / path).read_text().replace("*", " ")
    ]
    assert named and missing == []
    assert [path for path, _ in named if not (CHECKOUT / path).exists()] == []
