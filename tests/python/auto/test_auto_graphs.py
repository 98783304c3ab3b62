"""Steps that are replayed from a graph, with a test double of `CUDAGraph` on a manual clock."""

import contextlib

import pytest
import torch
from auto_doubles import (
    BACKWARD,
    FETCH,
    FORWARD,
    ROWS,
    UPDATE,
    Parts,
    hide_other_tests_objects,  # noqa: F401
    recording,
    splits,
    work,
)

REPLAY = 100_000
BATCH = torch.ones(ROWS, 4)
FLOPS = 2 * 2 * ROWS * 4 * 4  # of the output and of the weight's gradient


@pytest.fixture
def parts(clock):
    return Parts(clock)


@pytest.fixture
def capture(clock, monkeypatch):
    """What is captured runs at once, and a replay only takes time."""

    class Graph:
        def capture_begin(self):
            pass

        def capture_end(self):
            pass

        def replay(self):
            clock.advance(REPLAY)

    @contextlib.contextmanager
    def capturing():
        graph = Graph()
        graph.capture_begin()
        try:
            yield graph
        finally:
            graph.capture_end()

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    return capturing


def batches(parts, count, has_loader):
    return parts.loader(count) if has_loader else range(count)


@pytest.mark.parametrize("has_loader", [False, True])
@pytest.mark.parametrize("warm_up", [0, 2])
def test_a_whole_step(rec, parts, capture, has_loader, warm_up):
    with recording(rec):
        model = parts.model()
        optimizer = parts.optimizer(model)
        parts.train(model, optimizer, [BATCH] * warm_up)
        with capture() as graph:
            parts.train(model, optimizer, [BATCH])
        for _ in batches(parts, 5, has_loader):
            graph.replay()
    step = {"graph_replay": REPLAY} | ({"data": FETCH} if has_loader else {})
    assert splits(rec)[warm_up + 1 :] == [step] * 4
    assert work(rec, "flops") == [FLOPS] * (warm_up + 5)
    assert work(rec, "samples") == [ROWS] * (warm_up + 5)
    assert rec.snapshot()["graph_capture"].count == 1


@pytest.mark.parametrize("has_loader", [False, True])
@pytest.mark.parametrize("update", ["eager", "captured"])
def test_accumulated_passes_with_the_update_apart(rec, parts, capture, has_loader, update):
    with recording(rec):
        model = parts.model()
        optimizer = parts.optimizer(model)
        with capture() as passes:
            parts.loss(model(BATCH)).backward()
        with capture() as updating:
            optimizer.step()
        for number, _ in enumerate(batches(parts, 8, has_loader)):
            passes.replay()
            if number % 2:
                optimizer.step() if update == "eager" else updating.replay()
    step = {"graph_replay": 2 * REPLAY, "optimizer": UPDATE if update == "eager" else REPLAY}
    assert splits(rec) == [step | ({"data": 2 * FETCH} if has_loader else {})] * 4
    assert (work(rec, "flops"), work(rec, "samples")) == ([2 * FLOPS] * 4, [2 * ROWS] * 4)


def test_an_update_by_hand(rec, parts, capture):
    with recording(rec):
        model = parts.model()
        with capture() as graph:
            parts.loss(model(BATCH)).backward()
            model.weight.data -= model.weight.grad
        for _ in range(4):
            graph.replay()
    assert (splits(rec), work(rec, "flops")) == ([{"graph_replay": REPLAY}] * 4, [FLOPS] * 4)


def test_a_graph_for_each_pass(rec, parts, capture):
    with recording(rec):
        model = parts.model()
        optimizer = parts.optimizer(model)
        with capture() as forward:
            loss = model(BATCH).sum()
        with capture() as backward:
            loss.backward()
        for _ in range(5):
            forward.replay()
            backward.replay()
            optimizer.step()
    assert splits(rec) == [{"forward": REPLAY, "backward": REPLAY, "optimizer": UPDATE}] * 5
    assert (work(rec, "flops"), work(rec, "samples")) == ([FLOPS] * 5, [ROWS] * 5)


def test_replays_inside_a_models_passes_add_their_flops(rec, parts, capture):
    """As `make_graphed_callables` leaves a model."""

    class Graphed(torch.autograd.Function):
        @staticmethod
        def forward(_context, _weight):
            forward.replay()
            return output.detach()

        @staticmethod
        def backward(_context, _gradient):
            backward.replay()

    with recording(rec):
        model = parts.model()
        optimizer = parts.optimizer(model)
        with capture() as forward:
            output = model(BATCH)
        with capture() as backward:
            output.sum().backward()
        model.forward = lambda _batch: Graphed.apply(model.weight)
        parts.train(model, optimizer, [BATCH] * 6)
    assert [(step["forward"], step["backward"]) for step in splits(rec)] == [
        (REPLAY, REPLAY + BACKWARD)
    ] * 6
    assert (work(rec, "flops"), work(rec, "samples")) == ([FLOPS] * 6, [ROWS] * 6)


def test_a_replayed_evaluation_is_outside_steps(rec, parts, capture):
    with recording(rec):
        model = parts.model()
        optimizer = parts.optimizer(model)
        with torch.no_grad(), capture() as graph:
            model(BATCH)
        for _ in range(3):
            parts.train(model.train(), optimizer, parts.loader(2))
            model.eval()
            graph.replay()
    assert [step["forward"] for step in splits(rec)] == [FORWARD] * 6
    assert work(rec, "flops") == [FLOPS] * 6
    assert rec.snapshot()["eval"].total_s == 3 * REPLAY


def test_a_step_with_a_capture_is_not_steady(rec, parts, capture):
    with recording(rec):
        model = parts.model()
        optimizer = parts.optimizer(model)
        for _ in range(2):
            with capture() as graph:
                parts.train(model, optimizer, [BATCH])
            for _ in range(20):
                graph.replay()
    snap = rec.snapshot()
    assert snap.steps.count == 40
    assert snap.throughput.run.wall_s == snap.throughput.run.steps * REPLAY


def test_inductors_replays_are_parts_of_its_passes(rec, parts, capture):
    inductor = {"__name__": "torch._inductor.cudagraph_trees", "capture": capture}
    with recording(rec):
        model = parts.model()
        optimizer = parts.optimizer(model)
        exec("with capture() as graph: pass", inductor)
        for batch in parts.loader(3):
            inductor["graph"].replay()
            (batch @ model.weight).sum().backward()
            optimizer.step()
    assert splits(rec) == [{"data": FETCH, "forward": REPLAY, "optimizer": UPDATE}] * 3


def test_recording_goes_on_after_a_capture_that_failed(rec, parts, capture):
    with recording(rec):
        model = parts.model()
        optimizer = parts.optimizer(model)
        parts.forward.error = RuntimeError()
        with pytest.raises(RuntimeError), capture():
            model(BATCH)
        parts.train(model, optimizer, [BATCH] * 2)
    assert [step["forward"] for step in splits(rec)] == [FORWARD] * 2


def test_a_graph_from_before_recording_leaves_the_flops_absent(rec, parts, capture):
    with capture() as graph:
        pass
    with recording(rec):
        model = parts.model()
        model.register_forward_hook(lambda *_: graph.replay())
        parts.train(model, parts.optimizer(model), [BATCH] * 2)
    assert work(rec, "flops") == [None] * 2
    assert "captured before" in rec.snapshot().throughput.flops_note
