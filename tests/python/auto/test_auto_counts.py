"""Counts of models that no formula covers, against torch's own counter or plain arithmetic."""

import contextlib
import gc
import random
import threading
import weakref

import pytest
import torch
import transformers
from auto_doubles import (
    hide_other_tests_objects,  # noqa: F401
    recording,
    toy_llama,
    work,
)
from model_configs import OTHERS
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import stepwatch as sw
from stepwatch._auto.torch.work import huggingface, operators


def train(rec, model, loss_of, batches, before_step=lambda number: None):
    with recording(rec):
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for number, batch in enumerate(batches):
            before_step(number)
            loss_of(batch).backward()
            optimizer.step()


def truth(loss_of, batches):
    return [sw.count_flops(lambda each=batch: loss_of(each).backward()) for batch in batches]


def assert_counted(rec, model, loss_of, batches, tolerance=0.001):
    train(rec, model, loss_of, batches)
    assert work(rec, "flops") == pytest.approx(truth(loss_of, batches), rel=tolerance)


def ids(rows, length):
    return torch.randint(3, 30, (rows, length))


def note(rec):
    return rec.snapshot().format_table().replace("\n", " ")


@pytest.fixture
def watches(monkeypatch):
    """Grows by one at each start of a watch, none of which is taken to be too cheap to ration."""
    starts, start = [], operators.OperatorWatch.start
    monkeypatch.setattr(
        operators.OperatorWatch, "start", lambda *given: starts.append(1) or start(*given)
    )
    monkeypatch.setattr(operators, "_NEGLIGIBLE", 0)
    return starts


def toy_t5():
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=32, decoder_start_token_id=0, **sizes)
    return transformers.T5ForConditionalGeneration(config)


def toy_bert():
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "intermediate_size": 32}
    config = transformers.BertConfig(vocab_size=32, num_attention_heads=2, **sizes)
    return transformers.BertModel(config, add_pooling_layer=False)


@pytest.mark.no_asan
def test_lengths_that_vary_on_two_axes_are_fitted(rec, watches):
    model, draw = toy_t5(), random.Random(0).randint
    batches = [{"input_ids": ids(3, draw(4, 60)), "labels": ids(3, draw(2, 40))} for _ in range(60)]
    assert_counted(rec, model, lambda batch: model(**batch).loss, batches)
    assert len(watches) < 25
    assert work(rec, "tokens") == [sum(map(torch.numel, batch.values())) for batch in batches]
    assert work(rec, "samples") == [3] * 60


def test_padded_targets_are_not_tokens(rec):
    model, labels = toy_t5(), ids(2, 5)
    labels[0, 2:] = -100
    train(rec, model, lambda _: model(input_ids=ids(2, 4), labels=labels).loss, range(2))
    assert (work(rec, "tokens"), work(rec, "padded_tokens")) == ([8 + 7] * 2, [8 + 10] * 2)


def test_a_vision_language_models_images_count(rec):
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(
            image_size=8, patch_size=4, num_hidden_layers=2, **sizes
        ),
        text_config=transformers.LlamaConfig(vocab_size=32, num_hidden_layers=1, **sizes),
        image_token_index=31,
    )
    model = transformers.LlavaForConditionalGeneration(config)

    def loss_of(length):
        text = torch.cat([torch.full((2, 4), 31), ids(2, length)], 1)
        return model(input_ids=text, pixel_values=torch.ones(2, 3, 8, 8), labels=text).loss

    assert_counted(rec, model, loss_of, [3, 5, 3, 5, 9])
    assert work(rec, "tokens") == [14, 18, 14, 18, 26]


class PairLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = toy_bert()

    def forward(self, columns):
        first, *others = (self.encoder(**each).last_hidden_state[:, 0] for each in columns)
        return (first @ torch.cat(others).T).sum()


@pytest.mark.parametrize("lengths", [(3, 9), (3, 9, 7)])
@pytest.mark.parametrize("is_wrapped", [True, False])
def test_one_encoder_for_several_columns(rec, lengths, is_wrapped):
    model = PairLoss()
    batches = [[{"input_ids": ids(4, each)} for each in lengths]] * 5
    assert_counted(rec, model, model if is_wrapped else lambda b: model.forward(b), batches)
    assert (work(rec, "tokens"), work(rec, "samples")) == ([4 * sum(lengths)] * 5, [4] * 5)


def test_a_later_call_with_a_new_shape_is_still_exact(rec):
    model = nn.Linear(8, 8)

    def loss_of(rows):
        return model(torch.ones(4, 8)).sum() + model(torch.ones(rows, 8)).sum()

    assert_counted(rec, model, loss_of, [4] * 6 + [40, 4, 9])


def test_a_wrapper_that_calls_a_known_model_twice_on_one_batch(rec):
    class Twice(nn.ModuleList):
        def forward(self, input_ids):
            return sum(self[0](input_ids, labels=input_ids).loss for _ in range(2))

    model = Twice([toy_llama()])
    assert_counted(rec, model, model, [ids(2, 6)] * 5)


def test_preference_pairs_with_a_reference_model(rec):
    policy, reference = toy_llama(), toy_llama()

    def loss_of(batch):
        both = torch.cat([batch["chosen_input_ids"], batch["rejected_input_ids"]])
        logits = policy(both).logits
        with torch.no_grad():
            target = reference(both).logits
        return (logits - target).square().sum()

    pairs = [{"chosen_input_ids": ids(1, 6)[0], "rejected_input_ids": ids(1, 6)[0]}] * 15
    assert_counted(rec, policy, loss_of, DataLoader(pairs, 3))
    assert (work(rec, "samples"), work(rec, "tokens")) == ([3] * 5, [36] * 5)


def test_parts_that_are_called_one_by_one_and_code_between_them(rec):
    model = nn.ModuleList([nn.Embedding(32, 8), nn.Embedding(6, 8), nn.Linear(8, 8)])

    def loss_of(text):
        hidden = model[0](text) + model[1](torch.arange(6)[None])
        return (model[2](hidden) @ model[0].weight.T).sum()

    assert_counted(rec, model, loss_of, [ids(4, 6)] * 5)
    assert (work(rec, "samples"), work(rec, "tokens")) == ([4] * 5, [24] * 5)


class Detector(nn.Conv2d):
    def forward(self, images):
        height, width = (max(each.shape[axis] for each in images) for axis in (1, 2))
        padded = [functional.interpolate(each[None], (height, width)) for each in images]
        return super().forward(torch.cat(padded)).sum()


@pytest.mark.parametrize("has_loader", [True, False])
def test_a_list_of_images(rec, watches, has_loader):
    model, draw = Detector(3, 4, 3, padding=1), random.Random(0).randint
    images = [torch.ones(3, draw(8, 60), draw(8, 60)) for _ in range(200)]
    loader = DataLoader(images, 5, collate_fn=list)
    assert_counted(rec, model, model, loader if has_loader else list(loader))
    assert work(rec, "samples") == [5] * 40
    assert len(watches) < 25


def test_image_sizes_that_no_polynomial_fits_exactly(rec):
    model = nn.Sequential(nn.Conv2d(3, 4, 5, stride=3), nn.Conv2d(4, 4, 3, stride=2))
    draw = random.Random(0).randint
    batches = [torch.ones(2, 3, draw(20, 90), draw(20, 90)) for _ in range(60)]
    assert_counted(rec, model, lambda batch: model(batch).sum(), batches, tolerance=0.05)


class Recurrent(nn.Module):
    def __init__(self, transposes):
        super().__init__()
        self.table, self.layer, self.transposes = nn.Embedding(32, 8), nn.GRU(8, 8), transposes

    def forward(self, text):
        return self.layer(self.table(text.T if self.transposes else text))[0].sum()


class Attending(nn.TransformerEncoderLayer):
    def forward(self, inputs):
        return super().forward(inputs).sum()


@pytest.mark.parametrize(
    ("make", "batch"),
    [
        (lambda: Recurrent(False), ids(9, 4)),
        (lambda: Recurrent(False), ids(2, 4)),
        (lambda: Recurrent(True), ids(4, 9)),
        (lambda: Attending(8, 2, 8), torch.ones(9, 4, 8)),
        (lambda: Attending(8, 2, 8, batch_first=True), torch.ones(4, 9, 8)),
    ],
)
def test_samples_of_time_first_models(rec, make, batch):
    model = make()
    train(rec, model, model, DataLoader([batch] * 5, batch_size=None))
    assert work(rec, "samples") == [4] * 5


@pytest.mark.parametrize("is_known", [True, False])
def test_weights_that_are_frozen_and_freed_midway(rec, is_known):
    if is_known:
        model, batch = toy_llama(), ids(2, 6)
        layer, loss_of = model.lm_head, lambda text: model(text, labels=text).loss
    else:
        model, batch = nn.Sequential(*(nn.Conv1d(4, 4, 1) for _ in range(4))), torch.ones(2, 4, 3)
        layer, loss_of = model[2], lambda inputs: model(inputs).sum()
    frozen = [False] * 5 + [True] * 5 + [False] * 2
    train(rec, model, loss_of, [batch] * 12, lambda step: layer.requires_grad_(not frozen[step]))
    counts = {}
    for is_frozen in (False, True):
        layer.requires_grad_(not is_frozen)
        (counts[is_frozen],) = truth(loss_of, [batch])
    assert counts[True] < 0.97 * counts[False]
    assert work(rec, "flops") == pytest.approx([counts[each] for each in frozen], rel=0.02)


def test_a_known_model_whose_lower_layers_need_no_backward_pass(rec):
    model = toy_llama(num_hidden_layers=4).requires_grad_(False)
    model.model.layers[-1].requires_grad_(True)
    assert_counted(rec, model, lambda text: model(text, labels=text).loss, [ids(2, 6)] * 5)


def test_a_cost_that_depends_on_the_data(rec):
    class Selecting(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs[inputs[:, 0] > 0]).sum()

    torch.manual_seed(0)
    model = Selecting(8, 8)
    assert_counted(rec, model, model, [torch.randn(64, 8) for _ in range(30)], tolerance=0.02)


def test_beyond_the_ration_such_a_cost_is_right_on_average(rec, watches):
    class Selecting(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs[inputs[:, 0] > 0]).sum()

    torch.manual_seed(0)
    model, batches = Selecting(8, 8), [torch.randn(64, 8) for _ in range(200)]
    train(rec, model, model, batches)
    expected = sum(2 * 2 * 64 * int((each[:, 0] > 0).sum()) for each in batches)
    assert rec.snapshot().steps.work.flops == pytest.approx(expected, rel=0.03)
    assert len(watches) < 80


def test_a_steady_loop_is_seldom_watched(rec, watches):
    model = nn.Linear(8, 8)
    train(rec, model, lambda batch: model(batch).sum(), [torch.ones(4, 8)] * 250)
    assert rec.snapshot().steps.work.flops == 250 * 2 * (2 * 4 * 64)
    assert len(watches) == 4


def test_a_long_rollout_is_counted_without_watching_all_of_it(rec):
    model, calls = nn.Linear(8, 8), []

    def loss_of(turns):
        loss = model(torch.ones(4, 8)).sum()
        with torch.no_grad():
            for _ in range(turns):
                model(torch.ones(1, 8))
        calls.append(bool(operators._running))
        return loss

    train(rec, model, loss_of, [600, 700])
    expected = [2 * (2 * 4 * 64) + turns * 2 * 64 for turns in (600, 700)]
    assert work(rec, "flops") == pytest.approx(expected, rel=0.001)
    assert calls == [False, False]


def test_a_backward_pass_after_another_models_update(rec):
    first, second = nn.Linear(8, 8), nn.Linear(8, 2)
    with recording(rec):
        optimizers = [torch.optim.SGD(each.parameters(), lr=0) for each in (first, second)]
        for rows in [4] * 5 + [6]:
            losses = [each(torch.ones(rows, 8)).sum() for each in (first, second)]
            for loss, optimizer in zip(losses, optimizers, strict=True):
                loss.backward()
                optimizer.step()
    assert work(rec, "flops") == [2 * 2 * rows * (64 + 16) for rows in [4] * 5 + [6]]


def test_a_collator_may_make_several_rows_of_a_sample(rec):
    def two_rows_of_each(samples):
        return torch.stack(samples * 2)

    with recording(rec):
        model = nn.Linear(8, 2)
        optimizer = torch.optim.SGD(model.parameters())
        for batch in torch.utils.data.DataLoader(torch.ones(8, 8), 4, collate_fn=two_rows_of_each):
            model(batch).sum().backward()
            optimizer.step()
    assert work(rec, "samples") == [4, 4]


def test_products_in_place():
    total, factor = torch.zeros(2, 4, 3), torch.ones(2, 4, 5)
    assert sw.count_flops(total.baddbmm_, factor, torch.ones(2, 5, 3)) == 2 * 2 * 4 * 5 * 3
    assert sw.count_flops(total[0].addmm_, factor[0], torch.ones(5, 3)) == 2 * 4 * 5 * 3


def on_meta(*shape, **options):
    return torch.empty(shape, device="meta", **options)


QUERY, KEY = on_meta(2, 4, 16, 8), on_meta(2, 4, 32, 8)
ATTENTION = 2 * (2 * 4 * 16) * 32 * (8 + 8)
WEIGHTS = [on_meta(12, 5), on_meta(12, 3), on_meta(12), on_meta(12)]
STATE = on_meta(1, 2, 3)
ATEN = torch.ops.aten
GPU_KERNELS = {
    "flash": (lambda: ATEN._scaled_dot_product_flash_attention(QUERY, KEY, KEY), ATTENTION),
    "efficient": (
        lambda: ATEN._scaled_dot_product_efficient_attention(QUERY, KEY, KEY, None, False),
        ATTENTION,
    ),
    "cudnn": (
        lambda: ATEN._scaled_dot_product_cudnn_attention(QUERY, KEY, KEY, None, False),
        ATTENTION,
    ),
    "lstm": (
        lambda: ATEN._cudnn_rnn(
            *(on_meta(7, 2, 5), WEIGHTS, 4, None, STATE, STATE, 2, 3, 0, 1),
            *(False, 0.0, True, False, [], None),
        ),
        2 * (7 * 2) * 12 * (5 + 3),
    ),
}


@pytest.mark.parametrize("name", GPU_KERNELS)
def test_a_gpus_kernels_by_their_shapes(name):
    run, expected = GPU_KERNELS[name]
    watch = operators.OperatorWatch()
    assert watch.start(every_thread=False)
    try:
        run()
    finally:
        watch.stop()
    assert (watch.take().model, watch.hidden) == (expected, set())


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["attention", "lstm", "convolution", "compiled", "graphs"])
def test_counts_on_a_gpu(rec, name):
    if not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")
    others = {"lstm": nn.LSTM(64, 64, 2), "convolution": nn.Conv1d(32, 32, 3, groups=2)}
    model = others.get(name, nn.TransformerEncoderLayer(64, 2, 128, 0.0)).cuda()
    call = model
    if name in ("compiled", "graphs"):
        call = torch.compile(model, mode="reduce-overhead" if name == "graphs" else None)

    def loss_of(batch, call=call):
        model.zero_grad()
        with torch.autocast("cuda", torch.float16):
            output = call(batch)
        return (output[0] if name == "lstm" else output).float().mean()

    batches = [torch.ones(16, 32, 64, device="cuda")] * 6
    train(rec, model, loss_of, batches)
    expected = truth(lambda batch: loss_of(batch, model), batches)
    assert work(rec, "flops") == pytest.approx(expected, rel=0.02)
    assert rec.snapshot().throughput.basis.peak.dtype == "fp16"


@pytest.mark.parametrize("is_second", [True, False])
def test_a_pass_that_raised_is_not_work(rec, is_second):
    class Failing(nn.Linear):
        def forward(self, inputs):
            outputs = super().forward(inputs)
            if len(inputs) > 4:
                raise MemoryError
            return outputs.sum()

    def loss_of(fails):
        loss = model(torch.ones(4, 8)) if is_second else 0
        if fails:
            with contextlib.suppress(MemoryError):
                model(torch.ones(64, 8))
        return loss or model(torch.ones(4, 8))

    model = Failing(8, 8)
    train(rec, model, loss_of, [True, False, False, False, False, True, False, True])
    assert (work(rec, "flops"), work(rec, "samples")) == ([2 * 2 * 4 * 64] * 8, [4] * 8)


def penalised(critic, inputs):
    inputs = inputs.clone().requires_grad_()
    (slope,) = torch.autograd.grad(critic(inputs).sum(), inputs, create_graph=True)
    return slope.square().sum()


def test_a_gradient_penalty(rec):
    critic = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
    assert_counted(rec, critic, lambda batch: penalised(critic, batch), [torch.ones(4, 8)] * 5)


def test_count_flops_of_a_gradient_penalty():
    critic = nn.Linear(8, 3, bias=False)
    forward = slope = slopes_gradient = 2 * 4 * 8 * 3
    count = sw.count_flops(lambda: penalised(critic, torch.ones(4, 8)).backward())
    assert count == forward + slope + slopes_gradient


@pytest.mark.parametrize("how", ["reentrant", "not reentrant", "compiled"])
@pytest.mark.no_asan
def test_recomputation_is_hardware_flops(rec, how):
    class Checkpointed(nn.Sequential):
        def forward(self, inputs):
            return checkpoint(self[0], inputs, use_reentrant=how == "reentrant").sum()

    model = Checkpointed(nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh()))
    call = torch.compile(model, backend="aot_eager") if how == "compiled" else model
    train(rec, model, call, [torch.ones(4, 8, requires_grad=True)] * 5)
    forward = 2 * (2 * 4 * 64)
    assert work(rec, "flops") == [3 * forward] * 5
    assert work(rec, "hardware_flops") == [4 * forward] * 5


@pytest.mark.parametrize("has_loader", [True, False])
def test_a_whole_step_that_is_compiled(rec, has_loader):
    model = nn.Linear(8, 8)
    with recording(rec):
        optimizer = torch.optim.SGD(model.parameters(), lr=0)

        @torch.compile(backend="aot_eager")
        def loss_of(batch):
            return model(batch).sum()

        loader = DataLoader(torch.ones(24, 8), 4)
        for batch in loader if has_loader else [torch.ones(4, 8)] * 6:
            loss_of(batch).backward()
            optimizer.step()
    count = 2 * (2 * 4 * 64)
    assert work(rec, "flops") == [count if has_loader else None] + [count] * 5
    assert work(rec, "samples") == [4 if has_loader else None] * 6


class ForeignKernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx, inputs):
        return torch.from_numpy(inputs.detach().numpy() @ torch.eye(8).numpy())

    @staticmethod
    def backward(ctx, gradient):
        return gradient


class StraightThrough(ForeignKernel):
    @staticmethod
    def forward(ctx, inputs):
        return inputs.round()


@pytest.mark.parametrize(
    ("kernel", "is_partial"), [(ForeignKernel, True), (StraightThrough, False)]
)
def test_a_kernel_from_outside_torch_makes_the_count_partial(rec, kernel, is_partial):
    model = nn.Linear(8, 8)
    train(rec, model, lambda batch: kernel.apply(model(batch)).sum(), [torch.ones(4, 8)] * 5)
    assert work(rec, "flops") == [2 * 2 * 4 * 64] * 5
    assert ("partial" in note(rec), kernel.__name__ in note(rec)) == (is_partial, is_partial)


def test_a_model_with_no_products_has_no_count_and_says_why(rec):
    model = nn.LayerNorm(8)
    train(rec, model, lambda batch: model(batch).sum(), [torch.ones(4, 8)] * 5)
    assert work(rec, "flops") == [None] * 5
    assert "no matrix multiplication" in note(rec)


def test_a_torch_that_cannot_be_watched_leaves_the_formula(rec, monkeypatch):
    monkeypatch.setattr(operators, "why_unwatchable", lambda: "it is too new")
    known, other, text = toy_llama(), nn.Linear(8, 8), ids(2, 6)
    losses = [lambda: known(text, labels=text).loss, lambda: other(torch.ones(4, 8)).sum()]
    train(rec, nn.ModuleList([known, other]), lambda loss_of: loss_of(), losses[::-1] + losses[:1])
    assert work(rec, "flops") == [None] + [sw.Model.from_config(known).train_flops([6, 6])] * 2


@pytest.mark.filterwarnings("ignore:Sparse CSR", "ignore:The PyTorch API of nested")
def test_sparse_and_nested_tensors_are_harmless(rec, capfd):
    model, graph = nn.Linear(8, 8), torch.eye(4).to_sparse_csr()
    teacher = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 1).eval()

    def loss_of(batch):
        loss = torch.sparse.mm(graph, model(batch)).sum()
        with torch.no_grad():
            teacher(batch[None], src_key_padding_mask=torch.arange(4)[None] > 2)
        return loss

    train(rec, model, loss_of, [torch.ones(4, 8)] * 5)
    assert all(each > 2 * 2 * 4 * 64 for each in work(rec, "flops"))
    assert "partial" in note(rec)
    assert capfd.readouterr().err == ""


def test_another_threads_products_do_not_count(rec):
    model = nn.Linear(8, 8)

    def loss_of(batch):
        loss = model(batch).sum()
        thread = threading.Thread(target=lambda: torch.ones(9, 9) @ torch.ones(9, 9))
        thread.start()
        thread.join()
        return loss

    train(rec, model, loss_of, [torch.ones(4, 8)] * 5)
    assert work(rec, "flops") == [2 * 2 * 4 * 64] * 5


def test_a_tensor_subclass_counts_once(rec):
    from torch.testing._internal.two_tensor import TwoTensor

    model = nn.Linear(8, 8, bias=False)
    model.weight = nn.Parameter(TwoTensor(torch.ones(8, 8), torch.ones(8, 8)))
    train(rec, model, lambda batch: model(batch).sum(), [torch.ones(4, 8)] * 2)
    assert work(rec, "flops") == [2 * 2 * 4 * 64] * 2


def test_the_programs_profiler_sees_nothing_of_the_counting(rec):
    model, text = toy_llama(), ids(2, 6)
    mask = torch.ones(6, 2, dtype=torch.long).T

    def operators_seen(context):
        with context:
            optimizer = torch.optim.SGD(model.parameters(), lr=0)
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as seen:
                for _ in range(2):
                    model(text, attention_mask=mask, labels=text).loss.backward()
                    optimizer.step()
                    optimizer.zero_grad()
        return sorted(event.name for event in seen.events())

    assert operators_seen(recording(rec)) == operators_seen(contextlib.nullcontext())
    assert work(rec, "flops") == [sw.Model.from_config(model).train_flops([6, 6])] * 2


def test_no_input_is_kept_alive(rec):
    model = toy_llama().to("meta")
    with recording(rec):
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        source = ids(2, 6)
        text = source.to("meta")
        loss = model.model.embed_tokens(text).sum()
        references = weakref.ref(source), weakref.ref(text)
        del source
        assert references[0]() is None
        loss.backward()
        del text, loss, optimizer
        gc.collect()
        assert references[1]() is None


def toy_of(name):
    return transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(**OTHERS[name] | {"pad_token_id": 0})
    )


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("vit", {"pixel_values": torch.ones(2, 5, 28, 28)}),
        ("t5", {"input_ids": ids(2, 30), "decoder_input_ids": ids(2, 5)}),
        ("whisper", {"input_features": torch.ones(2, 14, 40), "decoder_input_ids": ids(2, 5)}),
        ("phi3", {"input_ids": ids(2, 5)}),
        ("roberta", {"input_ids": ids(2, 5)}),
    ],
)
def test_configure_still_counts_a_module_whose_config_can_be_read(rec, name, inputs):
    model = toy_of(name)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)

    def update():
        sum(each.sum() for each in model(**inputs).values() if torch.is_tensor(each)).backward()
        optimizer.step()

    expected = sw.count_flops(update)
    rec.configure(model, peak_flops=1e9)
    try:
        for _ in range(3):
            update()
            rec.step()
    finally:
        sw.auto().remove()
    assert work(rec, "flops") == [expected] * 3


def test_a_configured_module_counts_the_lengths_that_the_program_gives(rec):
    model = toy_of("phi3")
    rec.configure(model)
    sw.auto().remove()
    rec.work(decode=[9])
    rec.step()
    assert work(rec, "flops") == [sw.Model.from_config(model).decode_flops(9)]


@pytest.mark.parametrize("name", ["vit", "t5", "whisper"])
def test_no_formula_stands_for_a_model_that_takes_more_than_one_text(name):
    assert huggingface.recognise(toy_of(name), training=True) is None


def test_configure_takes_any_module(rec):
    model = nn.Sequential(nn.Linear(8, 8))
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    rec.configure(model, peak_flops=1e9)
    try:
        for _ in range(5):
            model(torch.ones(4, 8)).sum().backward()
            optimizer.step()
            rec.step()
    finally:
        sw.auto().remove()
    assert work(rec, "flops") == [2 * 2 * 4 * 64] * 5
    assert rec.snapshot().throughput.basis.peak.flops == 1e9
