"""The manual's pages, and the fenced blocks and links in them."""

import re
import textwrap
from dataclasses import dataclass

from support import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]

_FENCED = re.compile(r"^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\1 *$", re.M | re.S)


@dataclass(frozen=True)
class Block:
    page: str
    line: int  # of its first line of code
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def file(self):
        """The name to save it under, when its first line is a comment with nothing else."""
        named = re.match(r"(?:#|//) (\w+\.\w+)\n", self.text)
        return named and named[1]

    @property
    def commands(self):
        """The lines of a shell block, or those after the prompts of a transcript."""
        lines = self.text.replace("\\\n", "").splitlines()
        if self.language == "text":
            return [line[2:] for line in lines if line.startswith("$ ")]
        return [line for line in lines if line.strip()] if self.language == "sh" else []


def blocks(page):
    text = page.read_text("utf-8")
    for found in _FENCED.finditer(text):
        line = text.count("\n", 0, found.start(3)) + 1
        yield Block(page.name, line, found[2], textwrap.dedent(found[3]))


def page_named(name):
    (found,) = [page for page in PAGES if page.name == name]
    return found


def samples(name, language):
    found = [each.text for each in blocks(page_named(name)) if each.language == language]
    assert found
    return found


def prose(page):
    return _FENCED.sub("", page.read_text("utf-8"))


def links(page):
    """Yield the file and the anchor of each link that stays in the repository."""
    for target in re.findall(r"\]\(([^)]+)\)", prose(page)):
        if "://" not in target:
            name, _, anchor = target.partition("#")
            yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
