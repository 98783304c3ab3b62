"""A loop that has ended is told from one that hangs."""

import contextlib

import pytest

from stepwatch._auto.loop_end import LoopEnd

SCRIPTS = {
    "for": "for _ in range(2):\n  step()\n  hang()\nafter()",
    "while": "n = 0\nwhile True:\n  hang()\n  step()\n  n += 1\n  if n > 1: break\nafter()",
    "between epochs": "for _ in 1, 2:\n  for _ in 1, 2:\n    step()\n  hang()\nafter()",
    "function": "def f():\n for _ in 1, 2:\n  (lambda: step())()\n  hang()\n after()\nf()",
    "handler": "for _ in 1, 2:\n try:\n  step()\n  1 / 0\n except Exception:\n  hang()\nafter()",
    "with": "with context():\n for _ in 1, 2:\n  with context():\n   step()\n  hang()\nafter()",
    "two loops": "for _ in 1, 2:\n  step()\nafter()\nfor _ in 1, 2:\n  step()\n  hang()\nafter()",
    "no loop": "step()\nstep()\nhang()",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_loop_has_ended_only_once_its_step_cannot_come_again(monkeypatch, name):
    monkeypatch.setattr("_thread.start_new_thread", lambda *_: None)
    end = LoopEnd(lambda: False, lambda: None)
    seen = set()

    def look(place):
        end.look()
        end.look()
        seen.add((place, end.has_ended))

    names = {"step": end.step, "context": contextlib.nullcontext}
    exec(SCRIPTS[name], names | {"hang": lambda: look("in"), "after": lambda: look("after")})
    assert seen == {("in", False), ("after", True)} - (
        {("after", True)} if name == "no loop" else set()
    )


def test_a_forked_child_watches_its_own_loop(monkeypatch):
    watchers = []
    monkeypatch.setattr("_thread.start_new_thread", lambda *given: watchers.append(given))
    end = LoopEnd(lambda: False, lambda: None)
    end.step()
    end.stop()  # as in the child
    end.step()
    assert len(watchers) == 2
