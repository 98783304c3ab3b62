"""Runs a program so that whoever signals this process, or waits for it, notices no difference."""

import contextlib
import ctypes
import os
import select
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

# A signal is held for this long, in case its sender is going through all of the job's processes.
_HOLD_S = 0.05
_IDLE_S = 1.0
_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_FROM_THE_KEYBOARD = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP}
_PR_SET_PDEATHSIG, _SI_KERNEL = 1, 0x80


def given_environment() -> dict[str, str]:
    """With no locale set, Python sets LC_CTYPE for itself. The job must not inherit that."""
    environment = {name: value for name, value in os.environ.items() if name != "LC_CTYPE"}
    for entry in os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0"):
        if entry.startswith("LC_CTYPE="):
            environment["LC_CTYPE"] = entry.partition("=")[2]
    return environment


def replace_with(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Become the program. Raises OSError if it cannot be started."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], list(command), environment)


def run_to_its_end(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Return the program's exit status, or -N for signal N. Raises OSError if it cannot start."""
    parent, libc = os.getpid(), ctypes.CDLL(None)
    # Were it ignored, the kernel would discard the job's status.
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())

    def restore_signals() -> None:
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def prepare_job() -> None:
        libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:  # killed before that took effect
            signal.raise_signal(signal.SIGKILL)
        restore_signals()

    try:
        with contextlib.closing(_SignalQueue()) as queue:
            job = subprocess.Popen(
                command, env=environment, close_fds=False, preexec_fn=prepare_job
            )
            with contextlib.closing(_GroupSignals()) as group:
                return _relay_signals(job, queue, group)
    finally:
        restore_signals()


def exit_as(status: int) -> NoReturn:
    """End as the job did. A shell leaves its loop at Ctrl-C only if the command dies of SIGINT."""
    if status == -signal.SIGINT:
        with _default_action(signal.SIGINT):
            signal.raise_signal(signal.SIGINT)  # which a container's first process survives
    sys.exit(status if status >= 0 else 128 - status)


class _Received(NamedTuple):
    number: int
    code: int
    sender: int


class _SignalQueue:
    """This process's blocked signals.

    Not `signal.sigtimedwait`, which returns garbage if the process is stopped past its timeout.
    """

    def __init__(self) -> None:
        every_signal = b"\xff" * 128
        self._file = ctypes.CDLL(None, use_errno=True).signalfd(-1, every_signal, os.O_CLOEXEC)
        if self._file < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._poll = select.poll()
        self._poll.register(self._file, select.POLLIN)

    def wait(self, seconds: float) -> bool:
        return bool(self._poll.poll(max(seconds, 0) * 1000))

    def take(self, seconds: float = 0) -> list[_Received]:
        """Return those that are pending, or that come in that time."""
        deadline, received = time.monotonic() + seconds, []
        while self.wait(deadline - time.monotonic()):
            number, _errno, code, sender = struct.unpack_from("IiiI", os.read(self._file, 128))
            if number != signal.SIGCHLD or code <= 0:  # else it is news of a child of ours
                received.append(_Received(number, code, sender))
        return received

    def close(self) -> None:
        self.take()
        os.close(self._file)


class _GroupSignals:
    """Tells which signals went to the whole process group, and so have reached the job already.

    A signal does not say how it was addressed. So an idle process in the group blocks them all, and
    what is pending there was not meant for us alone. It is `cat`, and not a fork, so that
    `pkill stepwatch` and `pkill python` do not match it.
    """

    def __init__(self) -> None:
        self._idle = self._start()

    def take(self) -> set[int]:
        """Return those since the last call."""
        pending = self._pending()
        if pending:
            fresh = self._start()
            pending |= self._pending()
            self.close()
            self._idle = fresh
        return pending

    def close(self) -> None:
        if self._idle is not None:
            with self._idle:
                self._idle.kill()

    @staticmethod
    def _start() -> "subprocess.Popen[bytes] | None":
        null = subprocess.DEVNULL
        try:
            return subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=null, stderr=null)
        except OSError:
            return None

    def _pending(self) -> set[int]:
        if self._idle is None or self._idle.poll() is not None:
            return set()
        try:
            status = Path(f"/proc/{self._idle.pid}/status").read_bytes()
            bits = int(status.partition(b"\nShdPnd:")[2].split()[0], 16)
        except (OSError, IndexError):
            return set()
        return {number for number in range(1, signal.NSIG) if bits >> (number - 1) & 1}


def _relay_signals(
    job: "subprocess.Popen[bytes]", queue: _SignalQueue, group: _GroupSignals
) -> int:
    asked_to_stop = False
    while job.poll() is None:
        # Also when idle, so that a signal to the children alone is not taken for a later one.
        queue.wait(_IDLE_S)
        received = queue.take()
        received += queue.take(_HOLD_S if received else 0)
        to_group = group.take()
        received += queue.take() if to_group else []
        for each in received:
            _pass_on(each, job.pid, each.number in to_group)
            if each.number in _STOPS or each.number == signal.SIGCONT:
                asked_to_stop = each.number in _STOPS
        # Not for a job that was stopped by its own pid: nobody would continue this process.
        if asked_to_stop:
            _stop_if_stopped(job.pid)
    return job.returncode


def _pass_on(received: _Received, job: int, went_to_group: bool) -> None:
    with contextlib.suppress(PermissionError, ProcessLookupError):  # as for a job under sudo
        typed = received.code == _SI_KERNEL and received.number in _FROM_THE_KEYBOARD
        if (went_to_group or typed) and os.getpgid(job) == os.getpgrp():
            return
        if received.sender != job:
            os.kill(job, received.number)
        elif parent := os.getppid():  # the job meant its launcher
            os.kill(parent, received.number)


def _stop_if_stopped(job: int) -> None:
    """A shell takes the terminal back after Ctrl-Z only when its own child stops."""
    change = os.waitid(os.P_PID, job, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT)
    if change and change.si_code == os.CLD_STOPPED and signal.SIGCONT not in signal.sigpending():
        with _default_action(change.si_status):
            signal.raise_signal(change.si_status)


@contextlib.contextmanager
def _default_action(number: int) -> Iterator[None]:
    if number not in (signal.SIGKILL, signal.SIGSTOP):
        signal.signal(number, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
