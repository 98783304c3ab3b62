"""The tokens, samples and FLOPs that automatic recording finds."""

import functools

import peft
import pytest
import torch
import transformers
from auto_doubles import (
    hide_other_tests_objects,  # noqa: F401
    recording,
    toy_llama,
    work,
)
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.utils.checkpoint import checkpoint

import stepwatch as sw
from stepwatch._auto.torch.models import KnownModel, Models
from stepwatch._auto.torch.work import host_values, settings
from stepwatch._auto.torch.work.operators import OperatorWatch

LENGTHS = [6, 3]
IDS = torch.arange(3, 15).reshape(2, 6)
MASK = (torch.arange(6) < torch.tensor(LENGTHS)[:, None]).long()


def train(rec, model, loss_of, steps=2):
    with recording(rec):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(steps):
            loss_of(model).backward()
            optimizer.step()


def language_loss(model):
    return model(input_ids=IDS, attention_mask=MASK, labels=IDS).loss


class Tagger(nn.Embedding):
    def forward(self, ids, attention_mask=None, position_ids=None):
        return super().forward(ids)


@pytest.mark.parametrize(
    ("call", "tokens"),
    [
        (lambda model: model(IDS), 12),
        (lambda model: model(IDS, MASK), 9),
        (lambda model: model(IDS, attention_mask=MASK.bool()), 9),
        (lambda model: model(ids=IDS, position_ids=torch.arange(12).reshape(2, 6) % 3), 12),
    ],
    ids=["no mask", "by position", "by name", "packed"],
)
def test_tokens_and_padding(rec, call, tokens):
    train(rec, Tagger(16, 4), lambda model: call(model).sum())
    assert work(rec, "tokens") == [tokens] * 2
    assert (work(rec, "padded_tokens"), work(rec, "samples")) == ([12] * 2, [2] * 2)


@pytest.mark.parametrize(
    "move",
    [
        lambda batch: {name: value.to("meta") for name, value in batch.items()},
        lambda batch: transformers.BatchEncoding(batch).to("meta"),
    ],
    ids=["tensors", "BatchEncoding"],
)
def test_a_mask_on_a_device_is_counted_from_its_source(rec, move):
    batch = {"ids": IDS, "attention_mask": MASK}
    train(rec, Tagger(16, 4, device="meta"), lambda model: model(**move(batch)).sum())
    assert work(rec, "tokens") == [9] * 2


def test_a_mask_made_on_a_device_is_not_read(rec):
    ids, mask = IDS.to("meta"), MASK.to("meta")
    train(rec, Tagger(16, 4, device="meta"), lambda model: model(ids, mask).sum())
    assert (work(rec, "tokens"), work(rec, "padded_tokens")) == ([None] * 2, [12] * 2)


def test_a_mask_that_has_changed_on_its_device_is_not_taken_for_its_source(rec):
    def loss(model):
        return model(IDS.to("meta"), MASK.to("meta").fill_(1)).sum()

    train(rec, Tagger(16, 4, device="meta"), loss)
    assert (work(rec, "tokens"), work(rec, "padded_tokens")) == ([None] * 2, [12] * 2)


@pytest.mark.parametrize("formula", ["found", "model", "flops_per_token"])
def test_a_mask_on_a_device_does_not_cost_the_flops(rec, clock, formula):
    model, mask = toy_llama(), MASK.to("meta")
    shape = sw.Model.from_config(model)
    flops = shape.train_flops([6, 6])
    given = {"model": {"model": shape}, "flops_per_token": {"flops_per_token": flops / 12}}
    rec.configure(peak_flops=2 * flops, **given.get(formula, {}))

    def before(_model, args, kwargs):
        clock.advance(1)
        return args, kwargs | {"attention_mask": MASK}

    model.register_forward_pre_hook(before, with_kwargs=True)
    train(rec, model, lambda model: model(IDS, attention_mask=mask, labels=IDS).loss)
    assert (work(rec, "tokens"), work(rec, "flops")) == ([None] * 2, [flops] * 2)
    snap = rec.snapshot()
    assert snap.steps.mfu == 0.5
    assert "with the padding" in snap.throughput.basis.convention
    assert "real lengths" not in snap.throughput.basis.convention


def test_a_hugging_face_model_gets_its_flops_from_its_shape(rec):
    model = toy_llama()
    train(rec, model, language_loss)
    assert work(rec, "flops") == [sw.Model.from_config(model).train_flops(LENGTHS)] * 2


def test_packed_documents_attend_only_to_themselves(rec):
    model, places = toy_llama(), torch.tensor([[0, 1, 2, 3, 0, 1], [0, 1, 2, 3, 4, 5]])
    train(rec, model, lambda model: model(IDS, position_ids=places, labels=IDS).loss)
    assert work(rec, "flops") == [sw.Model.from_config(model).train_flops([4, 2, 6])] * 2


@pytest.mark.parametrize(
    ("weights", "autocast", "dtype"),
    [
        (torch.float32, False, "fp32"),
        (torch.bfloat16, False, "bf16"),
        (torch.float32, True, "bf16"),
    ],
)
def test_mfu_is_against_the_dtype_of_the_products(
    rec, clock, monkeypatch, weights, autocast, dtype
):
    monkeypatch.setenv("STEPWATCH_PEAK_TFLOPS", "1e-6")
    rec = sw.Recorder(clock=clock)
    model = toy_llama().to(weights)
    model.register_forward_hook(lambda *_: clock.advance(1))
    with torch.autocast("cpu", enabled=autocast, cache_enabled=False):
        train(rec, model, language_loss)
    snap = rec.snapshot()
    assert snap.throughput.basis.peak.dtype == dtype
    assert snap.steps.mfu == pytest.approx(sw.Model.from_config(model).train_flops(LENGTHS) / 1e6)


class Casting(nn.Linear):
    """Its weights stay in fp32, as under FSDP's mixed precision."""

    def forward(self, inputs):
        return inputs.bfloat16() @ self.weight.bfloat16()


class Autocasting(nn.Linear):
    """Its one product is given fp32, and the gradients that are wanted need no other."""

    def forward(self, inputs):
        with torch.autocast("cpu"):
            return torch.mm(inputs, self.weight.detach()) + self.bias


@pytest.mark.parametrize("kind", [Casting, Autocasting])
@pytest.mark.parametrize("given", [{}, {"flops_per_step": 1e6}], ids=["counted", "given"])
def test_the_dtype_is_found_where_the_model_chooses_it(rec, kind, given):
    rec.configure(**given)
    train(rec, kind(4, 4), lambda model: model(torch.ones(2, 4)).sum())
    assert rec.snapshot().throughput.basis.peak.dtype == "bf16"


@pytest.mark.parametrize("given", [{}, {"flops_per_step": 1e6}], ids=["counted", "given"])
def test_the_dtype_is_that_of_fsdps_policy(rec, tmp_path, given, monkeypatch):
    monkeypatch.setattr("stepwatch._core.set_rank", lambda *_: None)  # it would outlast this test
    rec.configure(**given)
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (1,))
        policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16)
        model = fully_shard(nn.Linear(4, 4), mesh=mesh, mp_policy=policy)
        assert model.weight.dtype == torch.float32
        assert settings.place(KnownModel(model, Models(bool)))["dtype"] == "bf16"  # with no watch
        train(rec, model, lambda model: model(torch.ones(2, 4)).sum())
    finally:
        torch.distributed.destroy_process_group()
    assert rec.snapshot().throughput.basis.peak.dtype == "bf16"


@pytest.mark.parametrize(
    ("capability", "matmul", "cudnn", "flops", "dtype"),
    [
        ((9, 0), False, True, {False: 9, True: 1}, "fp32"),
        ((9, 0), True, False, {False: 9, True: 1}, "tf32"),
        ((9, 0), False, True, {False: 1, True: 9}, "tf32"),
        ((9, 0), True, False, {False: 1, True: 9}, "fp32"),
        ((7, 0), True, True, {False: 1, True: 9}, "fp32"),
    ],
)
def test_tf32_follows_the_setting_for_the_kind_of_product(
    request, monkeypatch, capability, matmul, cudnn, flops, dtype
):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _device: capability)
    monkeypatch.setattr(settings, "device_name", str)
    for backend, allowed in ((torch.backends.cuda.matmul, matmul), (torch.backends.cudnn, cudnn)):
        request.addfinalizer(functools.partial(setattr, backend, "allow_tf32", backend.allow_tf32))
        backend.allow_tf32 = allowed
    counted = {("fp32", uses_cudnn): each for uses_cudnn, each in flops.items()}
    assert settings.place(None, counted)["dtype"] == dtype


def test_convolutions_are_told_from_other_products():
    watch = OperatorWatch()
    watch.start(False)
    nn.Conv1d(1, 1, 2)(torch.ones(1, 1, 4)) @ torch.ones(3, 5)
    watch.stop()
    assert watch.dtypes == {("fp32", True): 12, ("fp32", False): 30}


def test_frozen_weights_need_no_gradient(rec):
    model = toy_llama()
    model.lm_head.requires_grad_(False)
    train(rec, model, language_loss)
    whole = sw.Model.from_config(model).train_flops(LENGTHS)
    assert work(rec, "flops") == [whole - 2 * model.lm_head.weight.numel() * sum(LENGTHS)] * 2


def test_lora_through_peft(rec):
    targets = ["q_proj", "v_proj"]
    shape = sw.Model.from_config(toy_llama(), frozen=1.0, lora_rank=2, lora_targets=targets)
    model = peft.get_peft_model(toy_llama(), peft.LoraConfig(r=2, target_modules=targets))
    train(rec, model, language_loss)
    assert work(rec, "flops") == [shape.train_flops(LENGTHS)] * 2


def test_activation_checkpointing_is_in_hfu_and_not_in_mfu(rec):
    model = toy_llama().train()
    model.gradient_checkpointing_enable()
    train(rec, model, language_loss)
    shape = sw.Model.from_config(model, recompute=True)
    assert work(rec, "flops") == [shape.train_flops(LENGTHS)] * 2
    assert work(rec, "hardware_flops") == [shape.hardware_flops(LENGTHS)] * 2


def test_the_programs_settings_win(rec):
    own = sw.Model.from_config(toy_llama(num_hidden_layers=5))
    rec.configure(own, device="A100", dtype="bf16")
    train(rec, toy_llama(), language_loss)
    assert work(rec, "flops") == [own.train_flops(LENGTHS)] * 2
    assert rec.snapshot().throughput.basis.peak.flops == 312e12


class Checkpointed(nn.Sequential):
    reentrant = None

    def forward(self, inputs):
        if self.reentrant is None:
            return super().forward(inputs)
        return checkpoint(self[1], self[0](inputs), use_reentrant=self.reentrant)


def mlp():
    return nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Dropout(), nn.Linear(32, 8))


def frozen_backbone():
    return nn.Sequential(mlp().requires_grad_(False), nn.Linear(8, 3))


def convolutions():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Conv2d(8, 8, 3)
    return nn.Sequential(*layers, nn.ConvTranspose2d(8, 2, 2, stride=2))


MODELS = {
    "mlp": (mlp, [(4, 8)]),
    "convolutions": (convolutions, [(2, 3, 9, 9)]),
    "transformer": (lambda: nn.Transformer(8, 2, 1, 1, 16, batch_first=True), [(2, 5, 8)] * 2),
    "fused attention": (lambda: nn.TransformerEncoderLayer(8, 2, 16, 0.0), [(5, 2, 8)]),
    "lstm": (lambda: nn.LSTM(8, 16, 2, batch_first=True), [(2, 20, 8)]),
    "two-way lstm": (lambda: nn.LSTM(8, 16, 2, bidirectional=True), [(4, 3, 8)]),
    "gru": (lambda: nn.GRU(8, 16), [(5, 2, 8)]),
    "frozen backbone": (frozen_backbone, [(4, 8)]),
}


def summed(model, inputs):
    output = model(*inputs)
    return (output[0] if isinstance(output, tuple) else output).sum()


def counted(model, inputs):
    return pytest.approx(sw.count_flops(lambda: summed(model, inputs).backward()), rel=0.01)


@pytest.mark.parametrize("name", MODELS)
def test_other_models_are_counted(rec, name):
    make, shapes = MODELS[name]
    model, inputs = make(), [torch.ones(shape) for shape in shapes]
    train(rec, model, lambda model: summed(model, inputs))
    assert work(rec, "flops") == [counted(model, inputs)] * 2


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_count_leaves_recomputation_out(rec, reentrant):
    model, inputs = Checkpointed(mlp(), mlp()), [torch.ones(4, 8)]
    expected = counted(model, inputs)
    model.reentrant = reentrant
    train(rec, model, lambda model: summed(model, inputs))
    assert work(rec, "flops") == [expected] * 2


@pytest.mark.parametrize("name", ["mlp", "convolutions", "lstm"])
def test_a_compiled_model_is_counted(rec, name):
    make, shapes = MODELS[name]
    model, inputs = make(), [torch.ones(shape) for shape in shapes]
    train(rec, torch.compile(model, backend="eager"), lambda model: summed(model, inputs))
    assert work(rec, "flops") == [counted(model, inputs)] * 2


def test_a_grouped_convolution_multiplies_within_its_groups(rec):
    inputs = torch.ones(1, 8, 5, requires_grad=True)
    train(rec, nn.Conv1d(8, 8, 1, groups=4), lambda model: model(inputs).sum())
    assert work(rec, "flops") == [3 * 2 * (8 * 5) * 2] * 2


def test_a_count_scales_with_the_batch(rec):
    sizes = iter([4, 2])
    train(rec, mlp(), lambda model: model(torch.ones(next(sizes), 8)).sum())
    first, second = work(rec, "flops")
    assert first == 2 * second > 0


def test_a_lazy_model_is_counted(rec):
    model, inputs = nn.Sequential(nn.LazyLinear(4), nn.LazyLinear(2)), [torch.ones(4, 8)]
    train(rec, model, lambda model: summed(model, inputs))
    assert work(rec, "flops") == [counted(model, inputs)] * 2


def test_in_a_training_job_generation_is_evaluation(rec):
    generator = toy_llama(eos_token_id=None, pad_token_id=0)
    with recording(rec):
        optimizer = torch.optim.SGD(generator.parameters())
        for _ in range(2):
            language_loss(generator.train()).backward()
            optimizer.step()
            generator.eval().generate(IDS, max_new_tokens=3)
    assert work(rec, "tokens") == [9, 9]
    assert rec.snapshot()["eval", "generate"].count == 2


def test_a_step_that_generates_says_that_its_count_is_partial(rec, clock):
    model = toy_llama(pad_token_id=0).train()
    model.register_forward_hook(lambda *_: clock.advance(1))
    optimizer = torch.optim.SGD(model.parameters())
    with recording(rec):
        for _ in range(3):
            ids = model.generate(torch.tensor([[3, 4]]), max_new_tokens=3, min_new_tokens=3)
            model(input_ids=ids, labels=ids).loss.backward()
            optimizer.step()
    snap = rec.snapshot()
    assert (snap["generate"].count, "eval" in snap) == (3, False)
    assert snap.throughput.flops_partial
    assert "generation" in snap.throughput.flops_note


def test_the_host_copies_of_masks_on_a_device_are_bounded(monkeypatch):
    monkeypatch.setattr(host_values, "_MOST_KEPT_BYTES", 4 * 64)
    source = torch.ones(2, 4, dtype=torch.int64)
    moved = [source.to("meta") for _ in range(5)]
    for each in moved:
        host_values.remember_source(each, source)
    assert [host_values.values_of(each) is not None for each in moved] == [False] * 3 + [True] * 2
