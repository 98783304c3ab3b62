"""The adapters see each pitfall in real torch and transformers, and name its line."""

import contextlib
import gc
import linecache
import os
import sys
import weakref
from unittest import mock

import pytest
import torch
import transformers
from auto_doubles import hide_other_tests_objects, recording, toy_llama  # noqa: F401
from simulated import of_kind, only
from simulated_sensors import with_sensors
from support import PYTHON, STEPWATCH, run
from torch import nn
from torch.utils.data import DataLoader

import stepwatch as sw
from stepwatch._auto import running_session
from stepwatch._auto.torch.facts.settings import Settings


@pytest.fixture(autouse=True)
def _no_adapter_fails(capfd):
    yield
    assert " is off" not in capfd.readouterr().err


def told(rec, words):
    return [each for each in rec.diagnose() if words in each.message]


def source_of(finding):
    return [linecache.getline(frame.file, frame.line).strip() for frame in finding.frames]


def costing(clock, tensor, seconds=0.01):
    """Its part of each backward pass takes that long."""
    tensor.grad_fn.register_prehook(lambda _: clock.advance(seconds))
    return tensor


def train(model, loss_of, steps=40, **options):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    for step in range(steps):
        optimizer.zero_grad()
        loss_of(step).backward(**options)
        optimizer.step()


# Settings


@pytest.mark.filterwarnings("ignore:Anomaly Detection")
@pytest.mark.parametrize("how", ["call", "block", "off"])
def test_anomaly_detection(rec, clock, how):
    model = nn.Linear(2, 2)
    with recording(rec), contextlib.ExitStack() as stack:
        stack.callback(torch.autograd.set_detect_anomaly, False)
        if how == "block":
            stack.enter_context(torch.autograd.detect_anomaly())
        else:
            torch.autograd.set_detect_anomaly(how == "call")
        train(model, lambda _: costing(clock, model(torch.ones(2)).sum()))
    lines = [line for each in told(rec, "anomaly detection is on") for line in source_of(each)]
    assert len(lines) == (how != "off")
    assert all(("detect_anomaly()" if how == "block" else "how ==") in line for line in lines)


@pytest.mark.parametrize("is_from_variable", [False, True])
def test_where_the_number_of_threads_comes_from(rec, clock, runs, monkeypatch, is_from_variable):
    before, model = torch.get_num_threads(), nn.Linear(2, 2)
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    rec.start(runs)
    torch.set_num_threads(3)
    try:
        with recording(rec):
            running_session().facts.cores(1, None, "")
            if not is_from_variable:
                torch.set_num_threads(4)
            train(model, lambda _: costing(clock, model(torch.ones(2)).sum()), steps=100)
    finally:
        torch.set_num_threads(before)
    rec.stop()
    finding = only(with_sensors(runs, 1, cpu_wait=0.5), "pitfall")
    assert ("comes from OMP_NUM_THREADS" in finding.message) == is_from_variable
    assert source_of(finding) == ["torch.set_num_threads(4)"] * (not is_from_variable)


def test_too_many_threads_for_the_real_cores(script, runs):
    if not os.path.exists("/proc/self/schedstat"):
        pytest.skip("this kernel does not say how long a thread waits for a core")
    job = script("""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import torch
        torch.set_num_threads(16)
        model = torch.nn.Sequential(torch.nn.Linear(128, 128), torch.nn.LayerNorm(128))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
        ends = []
        while len(ends) < 30 or ends[-1] < ends[20] + 2.5:
            model(torch.ones(512, 128)).sum().backward()
            optimizer.step()
            ends.append(time.monotonic())
    """)
    run(STEPWATCH, "run", "-o", runs, "--", PYTHON, job)
    finding = only(sw.read_run(runs), "pitfall")
    assert "16 threads run on 1 allowed core" in finding.message
    assert source_of(finding)[0] == "torch.set_num_threads(16)"


@pytest.mark.parametrize(
    ("capability", "precision", "is_unused"),
    [((9, 0), "highest", True), ((9, 0), "high", False), ((7, 0), "highest", False)],
)
def test_the_settings_of_a_mock_gpu(monkeypatch, capability, precision, is_unused):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    session, model = mock.Mock(), mock.Mock()
    model.weight().device = torch.device("cuda")
    torch.set_float32_matmul_precision(precision)
    try:
        Settings(session).look(model)
    finally:
        torch.set_float32_matmul_precision("highest")
    session.facts.cuda.assert_called_once_with(is_unused, True)


# The autograd graph


class Recurrent(nn.Module):
    def __init__(self, clock, detaches):
        super().__init__()
        self.bias = nn.Parameter(torch.ones(2))
        self.clock, self.detaches, self.state = clock, detaches, None

    def reset(self):
        self.state = None

    def keep(self, state):
        self.state = (state.detach() if self.detaches else state,)

    def forward(self, given=None):
        (state,) = self.state or (torch.zeros(2),)
        state = costing(self.clock, (state if given is None else given) + self.bias)
        if given is None:
            self.keep(state)
        return state


@pytest.mark.parametrize("detaches", [False, True])
def test_a_state_that_a_module_keeps(rec, clock, detaches):
    model = Recurrent(clock, detaches)
    with recording(rec):
        train(model, lambda _: model().sum(), retain_graph=True)
    found = told(rec, "graph grows")
    assert len(found) == (not detaches)
    for finding in found:
        assert "`Recurrent.state` holds it" in finding.message
        assert source_of(finding)[0].startswith("self.state = (state.detach()")
        assert source_of(finding)[1] == "loss_of(step).backward(**options)"


def test_a_state_that_the_loop_passes_on(rec, clock):
    model, states = Recurrent(clock, False), [torch.zeros(2)]

    def loss_of(_step):
        states[0] = model(states[0])
        return states[0].sum()

    with recording(rec):
        train(model, loss_of, retain_graph=True)
    (finding,) = told(rec, "graph grows")
    assert source_of(finding)[0] == "states[0] = model(states[0])"


def test_looking_at_a_graph_keeps_nothing_alive(rec, clock):
    model, saved = nn.Linear(2, 2), []

    def loss_of(_step):
        assert all(each() is None for each in saved)
        inputs = torch.ones(1, 2)
        saved.append(weakref.ref(inputs))
        return costing(clock, model(inputs).sum())

    with recording(rec):
        train(model, loss_of, retain_graph=True)
        assert not gc.isenabled()


@pytest.mark.parametrize("keeps", [True, False])
def test_a_sum_of_losses_that_keeps_their_graphs(rec, clock, runs, keeps):
    model, total = nn.Linear(2, 2), 0
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    rec.start(runs)
    with recording(rec):
        for _ in range(100):
            loss = costing(clock, model(torch.ones(2)).sum(), 0.1)
            (loss / 4).backward()
            optimizer.step()
            total += loss.item()
            if keeps:
                total += loss * 2
    rec.stop()
    finding = only(with_sensors(runs, 10, resident=100e6), "memory_growth")
    assert source_of(finding)[:1] == ["total += loss * 2"] * keeps


# Generation


@pytest.mark.parametrize("how", ["config", "attribute", "argument", "on"])
def test_generate_with_no_cache(rec, clock, how):
    with recording(rec):
        model = toy_llama(use_cache=how != "config").eval()
        model.register_forward_hook(lambda *_: clock.advance(0.01))
        if how == "attribute":
            model.generation_config.use_cache = False
        options = {"use_cache": False} if how == "argument" else {}
        options |= {"min_new_tokens": 21, "max_new_tokens": 21, "pad_token_id": 0}
        model.generate(torch.full((1, 40), 3), **options)
    found = told(rec, "use_cache is False")
    assert len(found) == (how != "on")
    for finding in found:
        assert finding.evidence["positions"] == sum(range(41, 61))
        line = {"config": "config", "attribute": "use_cache = False", "argument": "generate("}
        assert line[how] in source_of(finding)[0]


@pytest.mark.parametrize(("lengths", "padding"), [([40, 4, 2, 2], 0.7), ([40, 38, 36, 36], None)])
def test_prompts_that_are_mostly_padding(rec, clock, lengths, padding):
    mask = (torch.arange(40) >= 40 - torch.tensor(lengths)[:, None]).long()
    options = {"min_new_tokens": 3, "max_new_tokens": 3, "pad_token_id": 0}
    with recording(rec):
        model = toy_llama().eval()
        model.model.embed_tokens.register_forward_hook(
            lambda _, given, __: clock.advance(0.001 * given[0].numel())
        )
        for _ in range(10):
            model.generate(3 * mask, attention_mask=mask, **options)
    found = told(rec, "of the prompt tokens")
    assert len(found) == (padding is not None)
    for finding in found:
        assert finding.evidence["padding"] == pytest.approx(padding)
        assert finding.ratio == pytest.approx((160 + 8) / (48 + 8), rel=0.02)
        assert "generate(" in source_of(finding)[0]


def test_configs_are_put_back(rec):
    before = vars(transformers.GenerationConfig).get("__setattr__")
    with recording(rec):
        toy_llama()
    assert vars(transformers.GenerationConfig).get("__setattr__") is before


# Workers


def open_index(_worker):
    """It is only named."""


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("how", ["restarts", "persists", "is made again"])
def test_workers_that_start_again(rec, clock, how):
    model = nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)

    class SlowToStart(type(torch.multiprocessing.get_context("fork"))):
        def Event(self):
            clock.advance(1)
            return super().Event()

    def make():
        options = {"worker_init_fn": open_index, "multiprocessing_context": SlowToStart()}
        options["persistent_workers"] = how != "restarts"
        return DataLoader(torch.ones(8, 2), num_workers=1, **options)

    with recording(rec):
        loader = make()
        for _ in range(5):
            for batch in make() if how == "is made again" else loader:
                costing(clock, model(batch).sum(), 0.1).backward()
                optimizer.step()
    found = told(rec, "waits for new loader workers")
    assert len(found) == (how != "persists")
    for finding in found:
        assert finding.evidence["restarts"] == 4
        assert finding.evidence["restart_s"] == pytest.approx(1)
        assert source_of(finding)[0] == "def open_index(_worker):"
        assert source_of(finding)[1].startswith("return DataLoader(")
        assert ("once" in finding.advice) == (how == "is made again")


# Recompilation


def cut(inputs, length):
    return inputs[:length]


@pytest.mark.parametrize("dynamic", [False, None])
def test_recompilation_for_each_length(rec, clock, runs, dynamic):
    def backend(graph, _inputs):
        clock.advance(1)
        return graph.forward

    def loss_of(step):
        batch = cut(torch.ones(9, 2), 2 + step // 8)
        return costing(clock, compiled(batch).sum(), 0.1)

    torch.compiler.reset()
    model = nn.Linear(2, 2)
    compiled = torch.compile(lambda x: model(x), backend=backend, dynamic=dynamic)
    rec.start(runs)
    with recording(rec):
        train(model, loss_of)
    rec.stop()
    torch.compiler.reset()
    saved = sw.read_run(runs)
    found = [each for each in saved.findings if "compile_s" in each.evidence]
    assert len(found) == (dynamic is False)
    for finding in found:
        assert "4 recompilations by torch.compile took 4.00 s" in finding.message
        assert "because dimension 0 of `x` changed" in finding.message
        assert not of_kind(saved, "all_clear")
        lines = ["def cut(inputs, length):"] * (sys.version_info >= (3, 11))
        assert source_of(finding) == [*lines, "return costing(clock, compiled(batch).sum(), 0.1)"]
