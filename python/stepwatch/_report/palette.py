"""One colour for each top-level section, the same in every panel."""

from collections.abc import Iterable

NEUTRAL = "#b4bac3"
_SHARED = "#b5ab9c"  # of the sections for which no colour is left
# Mid tones, which stand out from a light page and a dark one, and can carry dark labels.
_COLOURS = (
    "#edb45a", "#6f9fe0", "#5fbda8", "#ad97e0", "#e98d9e",
    "#a3c46a", "#72c8e3", "#e8926a", "#d394cf", "#d6cc72",
    "#8f9bc9", "#c4a484", "#86cf95", "#f0b7b0", "#7fa9ae",
)  # fmt: skip
# These keep their colours from one run's page to another's.
_USUAL = dict(
    zip(("data", "forward", "backward", "optimizer", "communication"), _COLOURS, strict=False)
)


class Palette:
    def __init__(self, names: Iterable[str]) -> None:
        distinct = dict.fromkeys(names)
        usual = {name: colour for name, colour in _USUAL.items() if name in distinct}
        free = [colour for colour in _COLOURS if colour not in usual.values()]
        others = (name for name in distinct if name not in usual)
        self._colours = usual | dict(zip(others, free, strict=False))

    def __getitem__(self, name: str) -> str:
        return self._colours.get(name, _SHARED)
