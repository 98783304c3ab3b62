"""The templates, in which every value is text unless it is marked as markup."""

import functools
import re

import jinja2
from markupsafe import Markup

from stepwatch._report import text


def _printable(value: object) -> object:
    return text.printable(value) if type(value) is str else value


def _with_code(message: str) -> Markup:
    """Show a finding's `names` as code."""
    pieces = re.split("`([^`]+)`", text.printable(message))
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if at % 2 else piece
        for at, piece in enumerate(pieces)
    )


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stepwatch._report"),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        time=text.time, count=text.count, percent=text.percent, with_code=_with_code
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)
