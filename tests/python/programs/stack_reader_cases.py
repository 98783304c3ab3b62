"""Cases for the reader of stacks, in any Python and with no package: LIBRARY CASE."""

import ast
import asyncio
import collections
import contextlib
import ctypes
import dataclasses
import dis
import errno
import gc
import hashlib
import json
import os
import sys
import tempfile
import threading
import time
import types

from seccomp_filter import filter_call

with_gil, without_gil = ctypes.PyDLL(sys.argv[1]), ctypes.CDLL(sys.argv[1])
for answering in with_gil.probe_take, with_gil.probe_sites, with_gil.probe_off_reason:
    answering.restype = ctypes.c_char_p
with_gil.probe_cpu_s.restype = ctypes.c_double

ACTIVITIES = ["holds_gil", "native", "waits_for_gil", "blocked"]
Line = collections.namedtuple("Line", "function file line is_own")
Reading = collections.namedtuple("Reading", "count thread activity has_gil lines")
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def take(thread=None):
    readings = []
    for row in with_gil.probe_take().decode().split("\n")[:-1]:
        count, kernel_id, activity, has_gil, *rest = row.split("\t")
        fields = zip(*[iter(rest)] * 4, strict=True)
        lines = [Line(name, file, int(line), own == "1") for name, file, line, own in fields]
        readings.append(
            Reading(int(count), int(kernel_id), ACTIVITIES[int(activity)], has_gil == "1", lines)
        )
    return [each for each in readings if thread in (None, each.thread)]


def own_stack():
    """Of the caller."""
    with_gil.probe_read()
    (reading,) = take(threading.get_native_id())
    assert names(reading.lines[-2:]) == ["own_stack", "probe_read"], reading
    return reading.lines[:-2]


def true_stack():
    frame, lines = sys._getframe(1), []
    while frame:
        code = frame.f_code
        lines.append((getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return lines[::-1]


def check_own_stack():
    read, true = own_stack(), true_stack()
    assert [line[:3] for line in read] == true, (read, true)


def names(lines):
    return [line.function.rpartition(".")[2] for line in lines]


def sampled(work, reads=1000):
    """Repeat `work` while another thread reads, and give the readings of this one."""
    enough = with_gil.probe_reads() + reads
    with_gil.probe_start(100)
    while with_gil.probe_reads() < enough:
        work()
    with_gil.probe_stop()
    return take(threading.get_native_id())


def share(readings, holds):
    return sum(each.count for each in readings if holds(each)) / sum(r.count for r in readings)


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread.native_id


def wait_for(thread, holds):
    deadline = time.monotonic() + 60
    while True:
        time.sleep(0.002)
        with_gil.probe_read()
        readings = take(thread)
        if readings and holds(readings[0]):
            return readings[0]
        assert time.monotonic() < deadline, readings


def defined(source, file, **scope):
    exec(compile(source, file, "exec"), scope)
    return scope["f"]


@case
def stacks_are_as_the_interpreter_says():
    class Model:
        def __init__(self):
            check_own_stack()

        @property
        def size(self):
            return [check_own_stack() for _ in range(2)]

    def generator():
        yield check_own_stack()
        try:
            yield
        except KeyError:
            yield check_own_stack()

    def delegating():
        yield from generator()

    async def coroutine(depth):
        await asyncio.sleep(0)
        return await coroutine(depth - 1) if depth else check_own_stack()

    for _ in range(40):  # until the interpreter has specialised the calls
        assert len(Model().size) == 2
        sorted([1], key=lambda _: check_own_stack())
        list(delegating())
    thrown_into = generator()
    next(thrown_into), next(thrown_into), thrown_into.throw(KeyError())
    asyncio.run(coroutine(3))


@case
def names_are_utf8_and_bounded():
    class Path(str):
        pass

    def read(name, file):
        f = defined("def f(): return own_stack()[-1]", "x", own_stack=own_stack)
        renamed = {"co_qualname": name} if sys.version_info >= (3, 11) else {}
        f.__code__ = f.__code__.replace(co_name=name, co_filename=file, **renamed)
        return f()[:2]

    for text in "größe", "訓練", "a\u07ff\u0800\uffff", "🔥.py":
        assert read(text, text) == (text, text)
    assert read("f", Path("größe.py")) == ("f", "größe.py")
    assert read("f", "a\udcff.py") == ("f", "a\ufffd.py")
    assert read("f", "") == ("f", "<unknown>")
    assert read("練" * 9999, "d/" * 9999 + "x.py") == ("練" * 85, "d/" * 254 + "x.py")


@case
def the_users_code_is_told_from_libraries():
    def is_own(file):
        return defined("def f(): return own_stack()[-1].is_own", file, own_stack=own_stack)()

    own = ["train.py", "/home/a/torch/x.py", "<stdin>", "<ipython-input-3-ab>"]
    own += ["/tmp/ipykernel_7/12.py", os.path.dirname(os.__file__) + "-mine/x.py"]
    others = [json.__file__, "/v/lib/site-packages/x.py", "/usr/lib/dist-packages/x.py", "<string>"]
    others += ["<frozen runpy>", "<eval_with_key>.3", "/tmp/torchinductor_a/b/c.py"]
    assert list(filter(is_own, own + others)) == own


@case
def a_command_is_the_users():
    @dataclasses.dataclass
    class Made:
        stack: list = dataclasses.field(default_factory=own_stack)

    sys.argv[0] = "-c"
    with_gil.probe_open()
    assert eval("own_stack()")[-1].is_own
    assert sys.version_info < (3, 11) or not Made().stack[-1].is_own
    sys.orig_argv = ["python", "-c", "from multiprocessing.spawn import spawn_main; spawn_main()"]
    with_gil.probe_open()
    assert not eval("own_stack()")[-1].is_own


@case
def stepwatch_shows_only_at_its_own_work():
    sys.modules["stepwatch"] = types.ModuleType("stepwatch")
    sys.modules["stepwatch"].__file__ = "/lib/stepwatch/__init__.py"
    with_gil.probe_open()
    inside = "/lib/stepwatch/_auto/adapter.py"
    wrapper = defined("def f(call, *args): return call(*args)", inside)
    working = defined("def f(call): return call()", inside)
    library = defined("def f(): read()", "/site-packages/x.py", read=with_gil.probe_read)

    def last_files():
        (reading,) = take(threading.get_native_id())
        return [line.file or line.function for line in reading.lines[2:]]

    wrapper(library)
    assert last_files() == ["/site-packages/x.py", "read"]
    wrapper(with_gil.probe_read)
    assert last_files() == ["wrapper"]
    wrapper(working, with_gil.probe_read)
    assert last_files() == [inside]
    wrapper(working, library)
    assert last_files() == [inside, "/site-packages/x.py", "read"]
    working(lambda: library())
    assert last_files() == [__file__, "/site-packages/x.py", "read"]


def code_within(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_within(constant)


def sites_of(code):
    """Each instruction, with the line and the callee that are read for it."""
    rows = with_gil.probe_sites(ctypes.c_size_t(id(code)), len(code.co_code) // 2).decode()
    sites = [row.split(" ") for row in rows.splitlines()]
    for instruction in dis.get_instructions(code):
        line, callee = sites[instruction.offset // 2]
        yield instruction, int(line), "" if instruction.opname == "PRECALL" else callee


@case
def calls_are_named_only_where_that_is_sure():
    expected = {
        "tok.get_vocab()": ["get_vocab"],
        "time.sleep(1)": ["sleep"],
        "a(b)": ["a"],
        "x = b; a(x)": ["a"],
        "g(a.b(1), key=h(*a, **b))": ["b", "h", "g"],
        "a[0].b.item(*b)": ["item"],
        "g(a if b else h, b or a, 1 < a < 3)": ["g"],
        "g(a or b)": ["g"],
        "g([x for x in a if x])": ["g"],
        "g(x for x in a)": ["g"],
        "g(await a)": ["g"],
        "(a or b).item()": ["item"],
        "(a if b else g)(1)\n for _ in a: pass": [],
        "(a or g)(1)": [],
        "a[b](1)": [],
        "g()(b)": ["g"],
        "assert a, b": [],
        "with a: pass": [],
        "; ".join(f"a.n{n}" for n in range(300)) + "; a.last()": ["last"],
    }
    for source, callees in expected.items():
        code = defined(f"import time\nasync def f(a, b):\n {source}", "x").__code__
        named = list(dict.fromkeys(callee for _, _, callee in sites_of(code) if callee))
        assert named == callees, (source, named)


@case
def lines_and_calls_of_real_modules():
    calls = named = 0
    for module in asyncio.base_events, dataclasses, contextlib, tempfile:
        with open(module.__file__, encoding="utf-8") as file:
            tree = ast.parse(file.read())
        written = collections.defaultdict(set)
        for node in ast.walk(tree):
            if isinstance(node, ast.Call):
                name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
                written[node.end_lineno, node.end_col_offset].add(name)
                for line in range(node.lineno, node.end_lineno + 1):
                    written[line].add(name)
                calls += 1
            for decorator in getattr(node, "decorator_list", []):  # which 3.10 calls as any other
                written[node.lineno].add(ast.unparse(decorator).rpartition(".")[2])
        for code in code_within(compile(tree, "x", "exec")):
            lines = {at: line for start, end, line in code.co_lines() for at in range(start, end)}
            for instruction, line, callee in sites_of(code):
                assert lines.get(instruction.offset) in (None, line), (code, instruction, line)
                if callee:
                    at = getattr(instruction, "positions", None)
                    possible = written[(at.end_lineno, at.end_col_offset) if at else line]
                    # A private name gets its class's before it.
                    assert any(n and callee.endswith(n) for n in possible), (instruction, callee)
                    named += 1
    assert named > 0.95 * calls, (named, calls)


@case
def activities():
    def is_asleep_in(name):
        return lambda it: it.activity == "blocked" and names(it.lines[-1:]) == [name]

    def sleeping():
        time.sleep(999)

    def locked_out(lock):
        lock.acquire()
        lock.acquire()

    def hashing():
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**30)

    def spinning():
        while True:
            pass

    assert not wait_for(in_thread(sleeping), is_asleep_in("sleep")).has_gil
    wait_for(in_thread(locked_out, threading.Lock()), is_asleep_in("acquire"))
    native = wait_for(in_thread(hashing), lambda it: names(it.lines[-1:]) == ["pbkdf2_hmac"])
    wait_for(native.thread, lambda it: it.activity == "native" and not it.has_gil)
    spinner = in_thread(spinning)
    wait_for(spinner, lambda it: it.activity == "waits_for_gil" and not it.has_gil)
    wait_for(threading.get_native_id(), lambda it: it.activity == "holds_gil" and it.has_gil)

    sleep_with_gil = ctypes.PyDLL(None).usleep
    readings = sampled(lambda: sleep_with_gil(50_000), reads=300)
    assert share(readings, lambda it: it.activity == "blocked" and it.has_gil) > 0.1, readings


@case
def waiting_for_the_gil_on_a_busy_core_is_not_native_code():
    def spin():
        for _ in range(100_000):
            pass

    def rival():
        while True:
            spin()

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    in_thread(rival)
    readings = sampled(spin, reads=2000)
    assert share(readings, lambda it: it.activity == "waits_for_gil") > 0.1
    assert share(readings, lambda it: it.activity in ("native", "blocked")) < 0.05


@case
def a_thread_that_wakes_after_long_is_seen_at_once():
    def sleeper():
        first.acquire()
        woken.set()
        time.sleep(999)

    first, woken = threading.Lock(), threading.Event()
    first.acquire()
    thread = in_thread(sleeper)
    for _ in range(50):
        wait_for(thread, lambda it: it.activity == "blocked")
    first.release()
    woken.wait()
    with_gil.probe_read()
    (reading,) = take(thread)
    assert reading.lines[3].line > sleeper.__code__.co_firstlineno + 1, reading


@case
def a_native_thread_that_borrows_a_state():
    libc, entered, leave = ctypes.CDLL(None), [], threading.Event()

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    def callback(_):
        entered.append(threading.get_native_id())
        leave.wait()

    thread = ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(thread), None, callback, None)
    while not entered:
        time.sleep(0.001)
    wait_for(entered[0], lambda it: names(it.lines) == ["callback", "wait", "wait", "acquire"])
    leave.set()
    libc.pthread_join(thread, None)
    with_gil.probe_read()
    assert [each.thread for each in take()] == [threading.get_native_id()]


@case
def deep_recursion():
    def descend(depth):
        return descend(depth - 1) if depth else own_stack()

    sys.setrecursionlimit(10_000)
    lines = descend(900)
    assert names(lines[:3]) == ["<module>", "deep_recursion", "descend"]
    assert len(lines) == 128 - 2
    assert set(names(descend(6000))) == {"descend"}

    def bounce(depth):
        return depth and bounce(depth - 1)

    readings = sampled(lambda: bounce(900), reads=300)
    assert share(readings, lambda it: "bounce" in names(it.lines)) > 0.5
    assert share(readings, lambda it: names(it.lines[:2]) == names(lines[:2])) > 0.99


@case
def code_that_takes_the_address_of_freed_code():
    addresses = set()
    for number in range(500):
        source = "\n" * (number % 2) + "def f(): return own_stack()[-1]"
        f = defined(source, f"file{number:03}", own_stack=own_stack)
        addresses.add(id(f.__code__))
        assert f()[:3] == ("f", f"file{number:03}", 1 + number % 2)
        f.__globals__.clear()
        del f
    assert len(addresses) < 250

    def churn(numbers=iter(range(10**9))):  # noqa: B008
        number = next(numbers)
        defined(f"def f():\n for _ in range(2000): pass # {number}", f"file{number}")()
        gc.collect(0)

    readings = sampled(churn)
    for line in {line for each in readings for line in each.lines if line.file.startswith("file")}:
        assert line.function in ("f", "<module>"), line
    assert share(readings, lambda it: "f" in names(it.lines)) > 0.1


@case
def more_code_than_is_remembered():
    sleeper = wait_for(in_thread(threading.Event().wait), lambda it: "acquire" in names(it.lines))
    code = defined("def f(): read()", "x").__code__
    kept = [code.replace(co_firstlineno=line) for line in range(1, 5000)]
    for each in kept:
        types.FunctionType(each, {"read": with_gil.probe_read})()
    readings = take()
    assert len(readings) > len(kept)
    assert all(it.lines == sleeper.lines for it in readings if it.thread == sleeper.thread)


@case
def short_functions_and_generators_keep_their_callers():
    def leaf(x):
        return x * x + x * x + x * x

    def items():
        for x in range(1000):
            yield leaf(x) + x * x * x

    def work():
        sum(items()), sum(map(leaf, range(1000)))

    reads = 2000
    readings = sampled(work, reads)
    outermost = ["<module>", "short_functions_and_generators_keep_their_callers", "sampled"]
    assert sum(it.count for it in readings if names(it.lines[:3]) == outermost) > 0.97 * reads
    assert share(readings, lambda it: it.lines[-1][:2] == ("leaf", "")) < 0.02
    for name in "leaf", "items":
        assert share(readings, lambda it, name=name: name in names(it.lines)) > 0.1, name


@case
def threads_that_come_and_go():
    started = {threading.get_native_id()}

    def brief():
        started.add(threading.get_native_id())
        time.sleep(0.001)

    def work():
        threads = [threading.Thread(target=brief) for _ in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    with_gil.probe_start(100)
    while with_gil.probe_reads() < 1000:
        work()
    with_gil.probe_stop()
    readings = take()
    assert {each.thread for each in readings} <= started
    assert len({each.thread for each in readings if "brief" in names(each.lines)}) > 8
    main = [each for each in readings if each.thread == threading.get_native_id()]
    assert 970 < sum(each.count for each in main) <= with_gil.probe_reads()
    assert not any("brief" in names(each.lines) for each in main)


@case
def more_threads_than_are_read():
    for _ in range(300):
        in_thread(threading.Event().wait)
    with_gil.probe_read()
    threads = [each.thread for each in take()]
    assert len(threads) == 256
    assert threading.get_native_id() in threads


@case
def forks():
    def fork():
        if (child := os.fork()) == 0:
            with_gil.probe_open()
            with_gil.probe_read()
            os._exit([each.thread for each in take() if each.lines] != [os.getpid()])
        statuses.append(os.waitpid(child, 0)[1])

    statuses = []
    with_gil.probe_start(100)
    for _ in range(5):
        fork()
        thread = threading.Thread(target=fork)
        thread.start()
        thread.join()
    assert statuses == [0] * 10


@case
def the_interpreter_ends_first():
    def busy():
        while True:
            json.dumps([1] * 100)

    in_thread(busy), in_thread(time.sleep, 999)
    with_gil.probe_start(0)
    libc = ctypes.CDLL(None)
    libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(200_000), None)  # after Python's own end


@case
def seccomp_filters():
    filter_call(0x7FFF0000)  # allows it
    with_gil.probe_open()
    check_own_stack()

    filter_call(0x50000 | errno.EPERM)
    with_gil.probe_read()
    assert take() == []
    refusal = with_gil.probe_off_reason()
    assert b"refuses process_vm_readv" in refusal
    with_gil.probe_open()
    assert with_gil.probe_off_reason() == refusal

    for ending in 0x30000, 0x80000000:  # with SIGSYS, and outright
        filter_call(ending)
        with_gil.probe_open()
        with_gil.probe_read()
        assert b"seccomp filter" in with_gil.probe_off_reason()


if __name__ == "__main__":
    with_gil.probe_open()
    assert not with_gil.probe_off_reason(), with_gil.probe_off_reason()
    CASES[sys.argv[2]]()
