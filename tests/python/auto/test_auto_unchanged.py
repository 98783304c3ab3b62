"""Under automatic recording a program computes and does what it would have without it."""

import copy
import gc
import io
import pickle
import random
import sys
import warnings

import numpy
import pytest
import torch
from auto_doubles import (
    PLAIN_STEP,
    Parts,
    hide_other_tests_objects,  # noqa: F401
    recording,
    splits,
    toy_llama,
    work,
)
from torch import nn
from torch.optim import optimizer as optimizers
from torch.utils.data import DataLoader, dataloader

import stepwatch as sw
from stepwatch._auto.loop import Loop
from stepwatch._auto.torch.work import WorkCounter
from stepwatch._auto.torch.work.operators import OperatorWatch

INPUTS = torch.ones(2, 4)


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout())
        self.memory = nn.LSTM(8, 8)
        self.attention = nn.TransformerEncoderLayer(8, 2, 8)

    def forward(self, inputs):
        print("a forward pass")
        warnings.warn("from the model", stacklevel=1)
        inputs = inputs * random.random() * numpy.random.rand()
        return self.attention(self.memory(self.layers(inputs))[0])


def outcome(make, batch_of, capfd):
    for seed in (torch.manual_seed, random.seed, numpy.random.seed):
        seed(0)
    torch.compiler.reset()
    model, losses = make(), []
    optimizer = torch.optim.AdamW(model.parameters())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for batch in DataLoader(torch.rand(12, 4), 4, shuffle=True):
            output = model(batch_of(batch))
            loss = getattr(output, "logits", output).square().mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return {
        "losses": losses,
        "weights": [each.tolist() for each in model.state_dict().values()],
        "random": (torch.rand(1).item(), random.random(), numpy.random.rand()),
        "output": capfd.readouterr(),
        "warnings": [(str(each.message), each.filename, each.lineno) for each in caught],
    }


@pytest.mark.parametrize(
    ("make", "batch_of"),
    [
        (Noisy, torch.clone),
        (lambda: torch.compile(Noisy(), backend="eager"), torch.clone),
        (lambda: toy_llama(attention_dropout=0.1).train(), lambda batch: (batch * 30).long()),
    ],
    ids=["counted", "counted from a copy", "recognised"],
)
def test_training_is_the_same_bit_for_bit(rec, capfd, make, batch_of):
    outcome(make, batch_of, capfd)  # some warnings come only once
    expected = outcome(make, batch_of, capfd)
    with recording(rec):
        assert outcome(make, batch_of, capfd) == expected
    assert [flops > 0 for flops in work(rec, "flops")] == [True] * 3


class Mover(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, inputs):
        return self.layer(inputs.to("cpu")).to(torch.float64)


def through_torch_save(model):
    torch.save(model, saved := io.BytesIO())
    return torch.load(io.BytesIO(saved.getvalue()), weights_only=False)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda model: pickle.loads(pickle.dumps(model)), id="pickle"),
        copy.deepcopy,
        through_torch_save,
        torch.jit._script.script,  # which torch no longer exports
        pytest.param(lambda model: torch.jit._trace.trace(model, INPUTS), id="jit.trace"),
        torch.fx.symbolic_trace,
        pytest.param(lambda model: torch.export.export(model, (INPUTS,)).module(), id="export"),
        pytest.param(
            lambda model: torch.export.export(model, (INPUTS,), strict=True).module(), id="strict"
        ),
        torch.func.vmap,
    ],
)
def test_a_model_in_training_can_be_converted(rec, capfd, convert):
    with recording(rec):
        model = Mover()
        optimizer = torch.optim.SGD(model.parameters())
        converted = convert(model)
        assert converted(INPUTS).equal(model(INPUTS))
        for _ in range(2):
            model(INPUTS).sum().backward()
            optimizer.step()
            assert convert(model)(INPUTS).allclose(model(INPUTS))
    assert rec.snapshot().steps.count == 2
    assert "stepwatch" not in capfd.readouterr().err


def test_torch_func_takes_gradients_for_each_sample(rec, capfd):
    model = nn.Linear(4, 1)

    def loss(weights, row):
        return torch.func.functional_call(model, weights, row).sum()

    with recording(rec):
        optimizer = torch.optim.SGD(model.parameters())
        for batch in DataLoader(torch.rand(6, 4), 3):
            weights = dict(model.named_parameters())
            slopes = torch.func.vmap(torch.func.grad(loss), (None, 0))(weights, batch)
            assert slopes["weight"][:, 0].equal(batch)
            optimizer.step()
    assert rec.snapshot().steps.count == 2
    assert capfd.readouterr().err == ""


def test_lazy_modules_and_tensor_subclasses_still_move(rec):
    seen = []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(function)
            return super().__torch_function__(function, types, args, kwargs)

    with recording(rec):
        assert nn.LazyLinear(3).to(torch.float64).to("meta").weight.is_meta
        moved = INPUTS.as_subclass(Watched).to("meta")
        assert seen == [torch.Tensor.to]
    assert type(moved) is Watched


def test_hooked_functions_still_pickle(rec):
    with recording(rec):
        for function in (
            torch.save,
            torch.distributed.all_reduce,
            torch.autograd.grad,
            nn.utils.clip_grad_norm_,
            torch.Tensor.to,
        ):
            assert pickle.loads(pickle.dumps(function)) is function


def test_a_checkpoint_holds_the_same_bytes(rec):
    model = nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters())
    with recording(rec):
        model(INPUTS).sum().backward()
        optimizer.step()
        torch.save([model, optimizer], during := io.BytesIO())
    torch.save([model, optimizer], after := io.BytesIO())
    assert during.getvalue() == after.getvalue()


def test_a_model_is_freed_when_the_program_drops_it(rec):
    with recording(rec):
        model = nn.Linear(4, 4)
        optimizer = torch.optim.SGD(model.parameters())
        model(INPUTS).sum().backward()
        optimizer.step()
        model(INPUTS)
        weight = torch.utils.weak.TensorWeakRef(model.weight)
        del model, optimizer
        gc.collect()
        assert weight() is None


def hooks():
    owners = [torch, torch.Tensor, torch.autograd, torch.distributed, torch.distributed.Work]
    owners += [nn.Module, nn.utils, torch.optim.Optimizer, torch.amp.GradScaler]
    owners += [DataLoader, dataloader._BaseDataLoaderIter, type(toy_llama())]
    owners += [*type(toy_llama()).__mro__[1:-1], torch._dynamo.callback_handler]
    return (
        [{name: id(value) for name, value in vars(owner).items()} for owner in owners],
        [*gc.callbacks, *torch._dynamo.callback_handler.start_callbacks],
        [*optimizers._global_optimizer_pre_hooks, *optimizers._global_optimizer_post_hooks],
    )


def test_remove_puts_everything_back(rec, clock):
    parts = Parts(clock)
    model = parts.model()
    optimizer = parts.optimizer(model)
    sw.auto(recorder=rec).remove()  # for the modules that it imports
    before = hooks()
    running = sw.auto(recorder=rec)
    assert sw.auto() is running
    assert hooks() != before
    parts.train(model, optimizer, parts.loader(2))
    running.remove()
    running.remove()
    assert hooks() == before
    parts.train(model, optimizer, parts.loader(2))
    assert splits(rec) == [PLAIN_STEP] * 2


def test_bad_arguments(rec):
    with pytest.raises(TypeError, match="must be a Recorder"):
        sw.auto(recorder="runs")
    with recording(rec), pytest.raises(ValueError, match="another recorder"):
        sw.auto(recorder=sw.Recorder())


@pytest.mark.parametrize(
    ("owner", "function", "adapter", "left"),
    [
        (Loop, "begin_epoch", "data loaders", {"forward", "backward", "optimizer"}),
        (Loop, "begin_pass", "forward and backward passes", {"data", "optimizer"}),
        (WorkCounter, "begin_pass", "FLOPs", set(PLAIN_STEP) - {"?"}),
    ],
)
def test_a_failing_adapter_turns_off_with_one_warning(
    rec, clock, capfd, monkeypatch, owner, function, adapter, left
):
    monkeypatch.setattr(owner, function, lambda *_: 1 / 0)
    parts = Parts(clock)
    with recording(rec):
        model = parts.model()
        parts.train(model, parts.optimizer(model), parts.loader(3))
    (warning,) = capfd.readouterr().err.splitlines()
    assert warning.startswith(f"stepwatch: automatic recording of {adapter} is off: ZeroDivision")
    assert rec.snapshot().steps.count == 3
    assert set(splits(rec)[-1]) - {"?"} == left


@pytest.mark.parametrize(
    ("owner", "function"),
    [(OperatorWatch, "start"), (WorkCounter, "_describe"), (OperatorWatch, "take")],
)
def test_ctrl_c_inside_an_adapter_passes_on_and_leaves_it_on(
    rec, clock, monkeypatch, owner, function
):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    parts = Parts(clock)
    with recording(rec):
        model = parts.model()
        optimizer = parts.optimizer(model)
        monkeypatch.setattr(owner, function, interrupt)
        with pytest.raises(KeyboardInterrupt):
            parts.train(model, optimizer, parts.loader(1))
        parts.train(model, optimizer, parts.loader(2))
    assert splits(rec)[1:] == [PLAIN_STEP]


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "TimeoutError"])
def test_a_signal_during_a_backward_pass_reaches_the_program_and_recording_goes_on(python, error):
    done = python(f"""
        import signal, torch

        def handle(*_):
            raise {error}

        signal.signal(signal.SIGALRM, handle)
        sw.auto()
        model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(20)))
        optimizer = torch.optim.SGD(model.parameters())
        for rows in [2, 2, 4096, 2, 2]:
            loss = model(torch.ones(rows, 256)).sum()
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.005 if rows > 2 else 0)
                loss.backward()
                signal.setitimer(signal.ITIMER_REAL, 0)
                optimizer.step()
            except {error}:
                print("raised")
        print(sw.snapshot()["optimizer"].count)
    """)
    assert done.stdout.split() == ["raised", "4"]


def test_naming_a_model_leaves_the_programs_locals_alone(rec):
    class Whole(nn.Module):
        def __init__(self):
            super().__init__()
            self.part = nn.Linear(4, 4)

        def forward(self, inputs):
            given = locals()
            doubled = inputs * 2
            self.part(doubled)
            return set(given)

    alone = Whole().forward(INPUTS)
    with recording(rec):
        assert Whole().forward(INPUTS) == alone


def test_the_calls_of_submodules_run_none_of_its_python(rec):
    def own_calls(modules):
        model = nn.Sequential(nn.Linear(4, 4), *(nn.Identity() for _ in range(modules)))
        optimizer, files = torch.optim.SGD(model.parameters()), []
        for step in range(12):
            if step == 10:
                sys.setprofile(lambda frame, *_: files.append(frame.f_code.co_filename))
            loss = model(INPUTS)
            sys.setprofile(None)
            loss.sum().backward()
            optimizer.step()
        return sum(file.startswith(sw.__path__[0]) for file in files)

    with recording(rec):
        few = own_calls(3)
    with recording(rec):
        assert own_calls(300) == few > 0


def test_a_signal_that_comes_during_a_collection_is_not_lost(python):
    done = python("""
        import ctypes, functools, gc, signal, weakref
        import torch

        class Cycle: ...

        signal.signal(signal.SIGUSR1, signal.default_int_handler)
        sw.auto()
        torch.nn.Linear(1, 1)(torch.ones(1))
        gc.disable()
        garbage = Cycle()
        garbage.itself = garbage
        # Native code, so that no handler runs before the collection is over.
        kill = ctypes.PyDLL(None).kill
        kill.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.py_object]
        watch = weakref.ref(garbage, functools.partial(kill, os.getpid(), signal.SIGUSR1))
        del garbage
        try:
            gc.collect()
            time.sleep(1)
        except KeyboardInterrupt:
            sw.add("later", 1)
            print(("later",) in sw.snapshot().sections)
    """)
    assert done.stdout == "True\n"


def test_recording_again_and_again_leaves_no_hooks_behind(rec):
    sw.auto(recorder=rec).remove()
    before = len(sys.meta_path), len(gc.callbacks)
    for _ in range(3):
        sw.auto(recorder=rec).remove()
    assert (len(sys.meta_path), len(gc.callbacks)) == before
