"""The reference lists just what is public, and the manual's links lead somewhere."""

import ast
import re

import pytest
from manual import PAGES, anchors, links, page_named, prose
from support import REPOSITORY

import stepwatch as sw
from stepwatch import cli

HEADERS = REPOSITORY / "include" / "stepwatch"


def listed(heading):
    """The names in the first column of a section's table, from the rows that have a link."""
    reference = prose(page_named("api.md"))
    section = reference.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \| .*\]\(", section, re.M)
    return sorted(re.findall(r"`(.*?)`", " ".join(cells)))


def integrations():
    """Read and not imported, as each would import its framework."""
    for module in (REPOSITORY / "python" / "stepwatch" / "integrations").glob("[!_]*.py"):
        (names,) = re.findall(r"^__all__ = (\[.*?\])", module.read_text("utf-8"), re.M | re.S)
        yield from (f"{module.stem}.{name}" for name in ast.literal_eval(names))


def test_it_lists_the_python_names():
    assert listed("Python") == sorted(sw.__all__)


def test_it_lists_the_integrations():
    assert listed("Integrations") == sorted(integrations())


def test_it_lists_the_headers():
    assert listed("C++") == sorted(header.name for header in HEADERS.glob("*.h*"))


def test_it_lists_the_c_calls():
    header = (HEADERS / "stepwatch.h").read_text("utf-8")
    declared = re.findall(r"^STEPWATCH_API [^(]*?(\w+)\(", header, re.M)
    assert listed("C functions") == sorted(declared)


def test_it_lists_the_commands():
    page = prose(page_named("commands.md"))
    for pattern in (r"^\| \[`(\w+)`\]\(#\1\) \|", r"^## ([a-z]+)$"):
        assert sorted(re.findall(pattern, page, re.M)) == sorted(cli.main.commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *pages = PAGES
    linked = {target for target, _ in links(readme)}
    assert [page.name for page in pages if page not in linked] == []
