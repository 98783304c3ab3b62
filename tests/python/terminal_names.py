"""Names that a careless output would take for something other than text."""

import unicodedata

NAMES = [
    "\x1b[2J\x1b]0;title\x07",
    "[bold red]markup[/]",
    "</td><script>alert(1)</script>",
    "a|b\\|c",
    "`tick``s",
    "`![x](y)` **z** @someone",
    "two\nlines\r# heading",
    "\u202eright to left",
    "注意力" * 20,
    "🚀 e\u0301",
]


def cells(line):
    """The width of a line in a terminal, by Python's Unicode tables."""
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in line)
    return len(line) + wide - sum(unicodedata.combining(c) > 0 for c in line)


def is_plain_text(text):
    return all(line.isprintable() for line in text.split("\n"))
