"""One colour for each top-level section, the same in every panel."""

from collections.abc import Iterable

NEUTRAL = "#b4bac3"
# Mid tones, which stand out from a light page and a dark one, and can carry dark labels.
_COLOURS = (
    "#edb45a", "#6f9fe0", "#5fbda8", "#ad97e0", "#e98d9e",
    "#a3c46a", "#72c8e3", "#e8926a", "#d394cf", "#d6cc72",
    "#8f9bc9", "#c4a484", "#86cf95", "#f0b7b0", "#7fa9ae",
)  # fmt: skip


class Palette:
    def __init__(self, names: Iterable[str]) -> None:
        self._colours = dict(zip(dict.fromkeys(names), _COLOURS, strict=False))

    def __getitem__(self, name: str) -> str:
        return self._colours.get(name, NEUTRAL)
