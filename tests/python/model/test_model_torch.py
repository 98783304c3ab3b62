"""Model against the modules that transformers builds, and against torch's FLOP counter."""

import inspect

import pytest
from model_configs import PUBLISHED, SMALL

import stepwatch as sw

pytestmark = pytest.mark.slow

LENGTH = 64
DECODERS = [name for name in SMALL if name != "bert"]
TASKS = ["Model", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"]
BERT_TASKS = ["ForMaskedLM", "ForPreTraining", "ForNextSentencePrediction", "ForMultipleChoice"]
CLASSES = [("bert", "Bert" + task) for task in TASKS + BERT_TASKS] + [
    (name, prefix + task)
    for name, prefix in [("llama", "Llama"), ("gpt2", "GPT2")]
    for task in TASKS
]
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def build(torch):
    transformers = pytest.importorskip("transformers")

    def build(fields, device="cpu", **options):
        config = transformers.AutoConfig.for_model(**fields | {"torch_dtype": "float32"})
        with torch.device(device):
            if "architectures" in fields:
                return getattr(transformers, fields["architectures"][0])._from_config(
                    config, **options
                )
            auto = "AutoModel" if config.model_type == "bert" else "AutoModelForCausalLM"
            return getattr(transformers, auto).from_config(config, **options)

    return build


@pytest.fixture
def step(torch):
    def step(module, batch=2):
        ids = torch.randint(1, 200, (batch, LENGTH))
        if type(module).__name__.endswith("MultipleChoice"):
            ids = ids[None]
        module.config.pad_token_id, module.config.use_cache = 0, False
        outputs = module.train()(input_ids=ids).values()
        sum(output.sum() for output in outputs if torch.is_tensor(output)).backward()

    return step


def within_a_percent(counted):
    return pytest.approx(counted, rel=0.01)


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize("name", PUBLISHED)
def test_parameters_of_published_models(build, name, tmp_path):
    module = build(PUBLISHED[name], "meta")
    module.config.save_pretrained(tmp_path)
    for config in (PUBLISHED[name], module.config, module, tmp_path):
        assert sw.Model.from_config(config).parameters == parameters(module)


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(
    "change",
    [
        {"tie_word_embeddings": True},
        {"tie_word_embeddings": False},
        {"attention_bias": True, "mlp_bias": True, "qkv_bias": False, "n_inner": 72},
        {"decoder_sparse_step": 2, "mlp_only_layers": [0, 3, 3, 9], "num_hidden_layers": 7},
        {"q_lora_rank": None, "attention_bias": True, "first_k_dense_replace": 9},
    ],
    ids=["tied", "untied", "biases", "sparse layers", "direct queries"],
)
def test_parameters_with_each_switch(build, name, change):
    fields = SMALL[name] | change
    if name == "gpt2":
        fields.pop("num_hidden_layers", None)
    assert sw.Model.from_config(fields).parameters == parameters(build(fields, "meta"))


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("kernel", ["eager", None], ids=["eager", "fused"])
def test_training_flops(build, step, name, kernel):
    counted = sw.count_flops(step, build(SMALL[name], attn_implementation=kernel))
    assert sw.Model.from_config(SMALL[name]).train_flops([LENGTH] * 2) == within_a_percent(counted)


@pytest.mark.parametrize(("name", "class_name"), CLASSES)
@pytest.mark.parametrize("tied", [True, False])
def test_each_head(build, step, name, class_name, tied):
    labels = 2 if class_name.endswith("Answering") else 37
    fields = SMALL[name] | {"architectures": [class_name], "num_labels": labels}
    module = build(fields | {"tie_word_embeddings": tied})
    model = sw.Model.from_config(module.config)
    assert model.parameters == parameters(module)
    assert model.train_flops([LENGTH] * 2) == within_a_percent(sw.count_flops(step, module))


@pytest.mark.parametrize(
    ("name", "change"),
    [(name, {}) for name in DECODERS]
    + [(name, {"sliding_window": 5}) for name in ("mistral", "mixtral", "gemma2", "qwen2")]
    + [(name, QWEN_WINDOW) for name in ("qwen2", "qwen2_moe", "qwen3", "qwen3_moe")]
    + [("gemma2", {"sliding_window": 5, "layer_types": ["sliding_attention"] * 3})],
)
def test_prefill_and_decode_against_a_token_at_a_time(torch, build, name, change):
    module = build(SMALL[name] | change, attn_implementation="eager").eval()
    newer = "cache" in inspect.signature(module.forward).parameters
    cache = None

    @torch.no_grad()
    def decode():
        nonlocal cache
        past = {"cache" if newer else "past_key_values": cache}
        cache = module(torch.tensor([[7]]), **past, use_cache=True).past_key_values

    # With MLA, transformers expands the whole cache again at each step, which a model need not do.
    repeated = []
    for path, linear in module.named_modules():
        if path.endswith("kv_b_proj"):
            linear.register_forward_hook(
                lambda own, x, _: repeated.append(2 * own.weight.numel() * (x[0].shape[-2] - 1))
            )

    counted = []
    for _ in range(24):
        repeated.clear()
        counted.append(sw.count_flops(decode) - sum(repeated))
    for config in (SMALL[name] | change, module.config):
        model = sw.Model.from_config(config)
        assert model.decode_flops(24) == within_a_percent(counted[-1])
        assert model.prefill_flops(24) == within_a_percent(sum(counted))
        assert model.prefill_flops(21, cached=3) == within_a_percent(sum(counted[3:]))


def test_an_encoders_forward_pass(torch, build):
    module = build(SMALL["bert"]).eval()
    counted = sw.count_flops(module, input_ids=torch.ones(1, LENGTH, dtype=torch.long))
    assert sw.Model.from_config(module).prefill_flops(LENGTH) == counted


def test_bytes_are_those_of_the_tensors(torch, build):
    module = build(SMALL["qwen3"]).to(torch.bfloat16)
    cache = module(torch.ones(3, 10, dtype=torch.long), use_cache=True).past_key_values
    cached = sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)
    weights = sum(parameter.nbytes for parameter in module.parameters())
    assert sw.Model.from_config(module).decode_bytes(torch.tensor([10] * 3)) == weights + cached


@pytest.mark.parametrize(
    ("name", "targets"),
    [("llama", []), ("llama", ["q_proj", "down_proj"]), ("deepseek_v3", ["kv_b_proj", "q_a_proj"])],
)
def test_lora_and_checkpointing(torch, build, step, name, targets):
    module = build(SMALL[name]).requires_grad_(False)
    module.enable_input_require_grads()
    model = sw.Model.from_config(module, frozen=True)
    assert model.train_flops([LENGTH] * 2) == within_a_percent(sw.count_flops(step, module))

    adapters = torch.nn.ModuleList()
    for path, linear in module.named_modules():
        if path.endswith(tuple(targets) or "_proj"):
            down = torch.nn.Linear(linear.in_features, 8, bias=False)
            adapter = torch.nn.Sequential(down, torch.nn.Linear(8, linear.out_features, bias=False))
            linear.register_forward_hook(lambda _, x, y, adapter=adapter: y + adapter(*x))
            adapters.append(adapter)
    model = model.replace(lora_rank=8, lora_targets=targets, recompute=True)
    assert model.adapter_parameters == parameters(adapters)
    assert model.train_flops([LENGTH] * 2) == within_a_percent(sw.count_flops(step, module))

    enable = getattr(module, "activation_checkpointing_enable", None)
    (enable or module.gradient_checkpointing_enable)({"use_reentrant": True})
    assert model.hardware_flops([LENGTH] * 2) == within_a_percent(sw.count_flops(step, module))


def test_count_flops_passes_arguments_on_and_sees_convolutions(torch):
    convolve = torch.nn.functional.conv2d
    flops = sw.count_flops(convolve, torch.ones(1, 3, 8, 8), weight=torch.ones(5, 3, 3, 3))
    assert flops == 2 * (5 * 6 * 6) * (3 * 3 * 3)


@pytest.mark.parametrize("kind", ["Conv2d", "ConvTranspose2d"])
@pytest.mark.parametrize("groups", [1, 4])
def test_each_gradient_of_a_convolution_costs_what_it_does(torch, kind, groups):
    layer = getattr(torch.nn, kind)(8, 12, 3, stride=2, groups=groups)
    images = torch.ones(2, 8, 9, 9, requires_grad=True)
    forward = sw.count_flops(layer, images)
    assert sw.count_flops(lambda: layer(images).sum().backward()) == 3 * forward
    assert sw.count_flops(lambda: layer(images.detach()).sum().backward()) == 2 * forward


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_count_flops_sees_into_recurrent_layers(torch, kind, gates):
    flops = sw.count_flops(getattr(torch.nn, kind)(6, 16), torch.ones(10, 3, 6))
    assert flops == 10 * 3 * 2 * gates * 16 * (6 + 16)
    assert torch.backends.mkldnn.enabled


def test_count_flops_sees_products_with_a_vector(torch):
    matrix, vector = torch.ones(3, 5), torch.ones(5)
    assert sw.count_flops(lambda: (matrix @ vector, vector @ vector)) == 2 * 15 + 2 * 5


@pytest.mark.filterwarnings("ignore:Using `torch.compile")
def test_count_flops_sees_into_fused_and_compiled_modules(torch):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    expected = 10 * (2 * (4 * 16 * 16 + 2 * 16 * 32) + 4 * 16 * 10)
    with torch.no_grad():
        assert sw.count_flops(layer, torch.ones(1, 10, 16)) == expected
        assert sw.count_flops(torch.compile(layer), torch.ones(1, 10, 16)) == expected


@pytest.mark.usefixtures("torch")
def test_count_flops_passes_an_error_on():
    with pytest.raises(ZeroDivisionError):
        sw.count_flops(lambda: 1 / 0)
    with pytest.raises(TypeError, match="fn must be callable, not int"):
        sw.count_flops(3)
