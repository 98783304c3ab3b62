"""Whoever signals `stepwatch run`, or waits for it, sees what they would of the job itself."""

import contextlib
import os
import pty
import select
import shlex
import signal
import time
from pathlib import Path

import pytest
from support import PYTHON, STEPWATCH, environment, run

import stepwatch as sw

# It takes signals one by one, so that two in a row are not merged, and names each.
LISTENER = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print("ready", os.getpid(), sep="\\n", flush=True)
while True:
    print(signal.sigwait(signal.valid_signals()), flush=True)
"""
# Signals are passed on in order, so whatever else the job gets comes before this one.
LAST = signal.SIGRTMAX


@pytest.fixture(autouse=True)
def default_actions():
    """A test runner in the background or under nohup inherits these as ignored."""
    numbers = signal.SIGINT, signal.SIGHUP, signal.SIGTSTP
    before = {number: signal.signal(number, signal.SIG_DFL) for number in numbers}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.fixture
def listen(launch, script):
    def listen(*options, before=""):
        command = launch(STEPWATCH, "run", *options, PYTHON, script(before + LISTENER))
        return command, int(command.stdout.readline())

    return listen


def received(command):
    command.send_signal(LAST)
    return [int(line) for line in iter(command.stdout.readline, f"{LAST:d}\n")]


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "gone"


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Terminal:
    def __init__(self, folder, *command):
        self.text = ""
        variables = environment(HISTFILE=os.devnull)
        self.pid, self._file = pty.fork()
        if self.pid == 0:
            os.chdir(folder)
            os.execvpe(command[0], command, variables)

    def type(self, keys):
        os.write(self._file, keys.encode())

    def read_until(self, text):
        while text not in self.text:
            assert select.select([self._file], [], [], 60)[0], self.text
            self.text += os.read(self._file, 4096).decode(errors="replace")

    def status(self):
        with contextlib.suppress(OSError):  # how a terminal says that its program has ended
            self.read_until("\0")
        os.close(self._file)
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def test_every_signal_that_can_be_passed_on_is(listen):
    command, _ = listen()
    for number in sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}):
        command.send_signal(number)
        assert int(command.stdout.readline()) == number
    assert received(command) == []


def test_a_signal_to_the_group_arrives_once_and_hides_no_later_one(listen):
    command, _ = listen()
    until(lambda: len(children(command.pid)) == 2)
    for send in (os.killpg, os.kill, os.killpg):
        send(command.pid, signal.SIGTERM)
        assert received(command) == [signal.SIGTERM]


def test_a_signal_to_each_process_arrives_once(listen):
    command, _ = listen()
    until(lambda: len(children(command.pid)) == 2)
    for pid in [command.pid, *children(command.pid)]:
        os.kill(pid, signal.SIGUSR1)
    assert received(command) == [signal.SIGUSR1]


def test_a_job_that_left_the_group_still_gets_its_signals(listen):
    command, _ = listen(before="os.setpgid(0, 0)")
    os.killpg(command.pid, signal.SIGTERM)
    assert received(command) == [signal.SIGTERM]


def test_killing_the_command_leaves_no_process(listen):
    command, _ = listen()
    until(lambda: len(children(command.pid)) == 2)
    started = children(command.pid)
    command.kill()
    until(lambda: {state(pid) for pid in started} <= {"gone", "Z"})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE, signal.SIGALRM])
def test_the_command_reports_and_dies_of_the_jobs_signal(launch, script, number):
    job = script(f"""
        import signal
        signal.signal({number:d}, signal.SIG_DFL)
        sw.add("forward", 1)
        sw.flush()
        print("ready", flush=True)
        time.sleep(60)
    """)
    command = launch(STEPWATCH, "run", PYTHON, job)
    command.send_signal(number)
    assert command.wait(60) == (-number if number == signal.SIGINT else 128 + number)
    assert "forward" in command.stderr.read()


def test_a_signal_to_the_jobs_parent_reaches_the_launcher(tmp_path):
    job = shlex.join(["sh", "-c", "kill -USR1 $PPID; read line"])
    launcher = f"""
import os, signal, subprocess
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
with subprocess.Popen("exec stepwatch run " + {job!r}, shell=True, stdin=subprocess.PIPE):
    print(signal.sigtimedwait([signal.SIGUSR1], 60).si_signo)
"""
    assert int(run(PYTHON, "-c", launcher, cwd=tmp_path).stdout) == signal.SIGUSR1


def test_ctrl_c_stops_a_shell_loop(script, tmp_path):
    job = script('print("started", flush=True); time.sleep(20)')
    terminal = Terminal(
        tmp_path, "bash", "-c", f"for _ in 1 2; do stepwatch run {PYTHON} {job}; done"
    )
    terminal.read_until("started\r\n")
    terminal.type("\x03")
    assert terminal.status() == -signal.SIGINT
    assert terminal.text.count("started\r\n") == 1


def test_ctrl_z_gives_the_shell_its_terminal_and_fg_goes_on(script, tmp_path):
    job = script('print("started", flush=True); print(input().upper())')
    terminal = Terminal(tmp_path, "bash", "--norc", "-i")
    terminal.type(f"stepwatch run {PYTHON} {job}\n")
    terminal.read_until("started")
    terminal.type("\x1a")
    terminal.read_until("Stopped")
    terminal.text = ""
    terminal.type("fg; exit\n")
    terminal.read_until("job.py")
    terminal.type("hello\n")
    terminal.read_until("HELLO")
    assert terminal.status() == 0


def test_a_job_that_is_stopped_by_its_own_pid_leaves_the_command_running(listen):
    command, job = listen()
    os.kill(job, signal.SIGSTOP)
    until(lambda: state(job) == "T")
    os.kill(job, signal.SIGCONT)
    assert received(command) == [signal.SIGCONT]


@pytest.mark.parametrize("options", [[], ["--exec"]])
def test_the_job_inherits_the_same_ignored_and_blocked_signals(tmp_path, options):
    launcher = """
import os, signal, sys
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGCHLD):
    signal.signal(number, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
os.execvp(sys.argv[1], sys.argv[1:])
"""
    job = "cat", "/proc/self/status"

    def signals(*command):
        lines = run(PYTHON, "-c", launcher, *command, cwd=tmp_path).stdout.splitlines()
        return [line for line in lines if line.startswith(("SigBlk", "SigIgn"))]

    assert signals(STEPWATCH, "run", *options, *job) == signals(*job)


def test_with_exec_there_is_no_process_in_between(listen, runs):
    command, job = listen("--exec", "-o", runs, before='sw.add("forward", 1); sw.flush()')
    assert (job, children(job)) == (command.pid, [])
    assert "forward" in sw.read_run(runs).snapshot


def test_with_exec_a_missing_program_is_bad_usage(tmp_path):
    done = run(STEPWATCH, "run", "--exec", "./absent", cwd=tmp_path, status=2)
    assert "cannot run ./absent" in done.stderr
