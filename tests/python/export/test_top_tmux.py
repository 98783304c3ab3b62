"""`stepwatch top` in a real terminal, on real processes."""

import os
import re
import shlex
import signal
import tempfile
import time

import pytest
from support import PROGRAMS, PYTHON, STEPWATCH, run
from terminal_names import NAMES, cells

pytestmark = pytest.mark.slow

PATIENCE_S = 60
JOB = f"""
sw.configure(flops_per_token=1e6, peak_flops=1e12)
sw.start("runs", flush_interval_s=0.1)
print("ready", flush=True)
while not os.path.exists("stop"):
    for name in ["forward", {NAMES[0]!r}, {NAMES[1]!r}, {NAMES[8]!r}]:
        with sw.section(name):
            time.sleep(0.005)
    sw.work(tokens=100)
    sw.step()
"""


class Terminal:
    """A shell in a tmux server of its own."""

    def __init__(self, socket, folder):
        self._socket = socket
        shell = "PS1='$ ' HISTFILE= bash --norc --noprofile"
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, "-c", folder, shell)

    def tmux(self, *arguments):
        options = ["-u", "-f", os.devnull, "-S", self._socket]
        return run("tmux", *options, *arguments, env={"LC_ALL": "C.UTF-8"}).stdout

    def type(self, line):
        self.tmux("send-keys", "-l", line + "\n")

    def top(self, before=""):
        self.type(f"{before} {shlex.quote(str(STEPWATCH))} top runs --interval 0.1; echo status=$?")

    def shows(self, pattern, *options):
        deadline = time.monotonic() + PATIENCE_S
        while not re.search(pattern, screen := self.tmux("capture-pane", "-p", *options), re.S):
            assert time.monotonic() < deadline, f"no {pattern!r} in:\n{screen}"
            time.sleep(0.05)
        return screen

    def is_as_it_was(self):
        self.type("stty -a | grep -owE -- '-?(icanon|echo)' | xargs echo mode")
        self.shows(r"\nmode icanon echo\n")
        flags = self.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}")
        return flags == "0 1 1\n"


@pytest.fixture
def terminal(tmp_path):
    with tempfile.TemporaryDirectory() as short:  # a socket's path has a low limit
        terminal = Terminal(os.path.join(short, "tmux"), tmp_path)
        yield terminal
        terminal.tmux("kill-server")


def test_a_python_job_from_before_its_start_to_its_end(terminal, launch, script, tmp_path):
    terminal.top()
    terminal.shows(r"^waiting  for a job to write to runs\n.*q quits")
    launch(PYTHON, script(JOB))
    narrow = terminal.shows(r"^running .* tokens/s .* MFU +last 50 steps.*█.*unattributed")
    assert "\\x1b[2J" in narrow
    assert "[bold red]markup[/]" in narrow
    assert max(map(cells, narrow.splitlines())) <= 80
    assert terminal.tmux("display-message", "-p", "#{pane_title}") != "title\n"
    terminal.shows(r"^\x1b\[36mrunning", "-e")

    terminal.tmux("resize-window", "-x", 160, "-y", 40)
    terminal.shows(r"share +per step +whole run +open now")
    terminal.tmux("resize-window", "-x", 60, "-y", 4)
    terminal.shows(r"^running [^\n]*\n[^\n]* per step ")
    terminal.tmux("resize-window", "-x", 80, "-y", 24)

    (tmp_path / "stop").touch()
    terminal.shows(r"^ended .*unattributed")
    terminal.tmux("send-keys", "q")
    terminal.shows("status=0")
    assert terminal.is_as_it_was()


def test_a_killed_cpp_job_without_colour(terminal, launch, tmp_path):
    flags = run(STEPWATCH, "config", "--cflags", "--libs").stdout.split()
    run("c++", "-std=c++20", PROGRAMS / "endless.cpp", *flags, cwd=tmp_path)
    job = launch("env", "STEPWATCH_DIR=runs", tmp_path / "a.out")
    terminal.top("NO_COLOR=1")
    assert "\x1b" not in terminal.shows(r"^running  a.out\n.*\n  attention ", "-e")
    job.kill()
    terminal.shows(rf"^died .*error: Process {job.pid} died")
    terminal.tmux("send-keys", "C-c")
    terminal.shows("status=0")
    assert terminal.is_as_it_was()


def test_the_terminal_is_given_back_on_ctrl_z_and_on_a_signal(terminal, tmp_path):
    terminal.top("""sh -c 'echo $$ >pid; exec "$@"' -""")
    terminal.shows("^waiting")
    terminal.tmux("send-keys", "C-z")
    terminal.shows("Stopped")
    assert terminal.is_as_it_was()
    terminal.type("clear; fg; echo status=$?")
    terminal.shows("^waiting")
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGTERM)
    terminal.shows("status=143")
    assert terminal.is_as_it_was()
