"""A terminal's second screen, given back as it was however the program ends."""

import contextlib
import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from types import FrameType

# The second screen, no cursor, and no wrapping: terminals differ on how wide some characters are.
_ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l"
_LEAVE = "\x1b[?7h\x1b[?25h\x1b[?1049l"


class Screen:
    def __init__(self, woken: int) -> None:
        self._woken = woken
        self._keys = sys.stdin.fileno() if sys.stdin is not None and sys.stdin.isatty() else None
        self._restore = contextlib.ExitStack()

    def size(self) -> os.terminal_size:
        columns, lines = os.get_terminal_size(sys.stdout.fileno())
        return os.terminal_size((columns or 80, lines or 24))

    def draw(self, lines: list[str]) -> None:
        """Each line replaces the one that was there, so that nothing flickers."""
        rows = self.size().lines
        padded = (lines + [""] * rows)[:rows]
        _send("".join(f"\x1b[{row}H\x1b[2K{line}" for row, line in enumerate(padded, 1)))

    def wait(self, seconds: float) -> bytes:
        """Return the keys that were pressed. A key or a signal ends the wait early."""
        sources = [self._woken] if self._keys is None else [self._woken, self._keys]
        ready = select.select(sources, [], [], max(seconds, 0))[0]
        if self._woken in ready:
            os.read(self._woken, 1024)
        if self._keys is None or self._keys not in ready:
            return b""
        return os.read(self._keys, 1024) or b"q"  # the terminal has closed

    def take(self) -> None:
        if self._keys is not None:
            mode = termios.tcgetattr(self._keys)
            self._restore.callback(termios.tcsetattr, self._keys, termios.TCSANOW, mode)
            tty.setcbreak(self._keys, termios.TCSANOW)
        self._restore.callback(_send, _LEAVE)
        _send(_ENTER)

    def give_back(self) -> None:
        with contextlib.suppress(OSError, termios.error):  # it may have closed
            self._restore.close()

    def suspend(self, _number: int, _frame: FrameType | None) -> None:
        self.give_back()
        with _handling(signal.SIGTSTP, signal.SIG_DFL):
            signal.raise_signal(signal.SIGTSTP)
        self.take()


@contextlib.contextmanager
def full_screen() -> Iterator[Screen]:
    with contextlib.ExitStack() as stack:
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        stack.callback(os.close, woken)
        stack.callback(os.close, wake)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wake, warn_on_full_buffer=False))
        screen = Screen(woken)
        stack.enter_context(_handling(signal.SIGWINCH, lambda _number, _frame: None))
        stack.enter_context(_handling(signal.SIGTSTP, screen.suspend))
        for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            stack.enter_context(_handling(ending, lambda number, _frame: sys.exit(128 + number)))
        stack.callback(screen.give_back)
        screen.take()
        yield screen


@contextlib.contextmanager
def _handling(number: int, handler: "signal._HANDLER") -> Iterator[None]:
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


def _send(text: str) -> None:
    # Unbuffered, because a signal's handler sends too.
    left = text.encode(sys.stdout.encoding, "replace")
    while left:
        left = left[os.write(sys.stdout.fileno(), left) :]
