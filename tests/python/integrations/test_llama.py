"""The llama.cpp adapter, on the real llama.cpp and a real model."""

import json

import pytest
from support import PROGRAMS, PYTHON, REPOSITORY, STEPWATCH, cmake_build, llama_prefix, run

import stepwatch as sw

pytestmark = pytest.mark.slow

EXAMPLE = REPOSITORY / "examples" / "llama"
LAYERS, WIDTH, VOCABULARY = 12, 768, 50257
# Q8_0 takes 34 bytes for 32 weights, and the cache two for each key and value.
WEIGHT_BYTES = (LAYERS * 12 * WIDTH + VOCABULARY) * WIDTH * 34 // 32
CACHE_BYTES = LAYERS * 2 * WIDTH * 2


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    prefix = llama_prefix()
    folder = tmp_path_factory.mktemp("llama")
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(cases LANGUAGES C CXX)
        find_package(stepwatch REQUIRED)
        find_package(llama REQUIRED)
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "{folder}")
        add_subdirectory("{EXAMPLE}" example)
        add_executable(llama_cases "{PROGRAMS / "llama_cases.cpp"}")
        target_link_libraries(llama_cases PRIVATE stepwatch::stepwatch llama)
    """)
    package = run(STEPWATCH, "config", "--cmake-dir").stdout.strip()
    llama = prefix / "lib" / "cmake" / "llama"
    cmake_build(folder, folder / "build", f"-Dstepwatch_DIR={package}", f"-Dllama_DIR={llama}")
    return folder


@pytest.fixture(scope="module")
def model(programs):
    run(PYTHON, EXAMPLE / "write_gguf.py", programs / "gpt2.gguf")
    return programs / "gpt2.gguf"


def test_the_example_profiles_gpt2_and_leaves_its_text_unchanged(programs, model, runs):
    command = programs / "llama_generate", model, "The capital of France is", 11, 4
    done = run(STEPWATCH, "run", "-o", runs, "--", *command, env={"STEPWATCH_PEAK_GB_S": 1000})
    plain = run(*command, env={"STEPWATCH_DISABLE": 1}).stdout
    assert "No real data" in plain
    assert done.stdout.startswith(plain.rpartition("\n\n")[0])
    assert "decode layer" in done.stderr

    snapshot = sw.read_run(runs).snapshot
    profile, decode = snapshot.profile, snapshot.profile.decode
    assert (profile.prefill.rates.work.tokens, decode.rates.work.tokens) == (5, 10)
    assert decode.rates.work.bytes == 10 * WEIGHT_BYTES + sum(range(6, 16)) * CACHE_BYTES
    assert decode.rates.mbu == pytest.approx(decode.rates.bytes_per_s / 1e12)
    for name in ("attn_qkv", "attn_output", "ffn_up", "ffn_down"):
        operation = decode.operations[name]
        assert {at: one.count for at, one in operation.per_layer.items()} == dict.fromkeys(
            range(LAYERS), 3
        )
        assert operation.role == "matmul"
    norm, head = decode.operations["norm"], decode.operations["lm_head"]
    assert [one.count for one in norm.per_layer.values()] == [2 * 3] * LAYERS
    assert (norm.count, head.count, head.role, head.per_layer) == (25 * 3, 3, "head", {})
    assert (profile.checks["token_accounting"], profile.checks["unbalanced"]) == ("passed",) * 2
    assert snapshot.requests.chunk_gap.count == 10


def test_batches_refusals_and_an_earlier_callback(programs, model):
    counts, *reports = run(programs / "llama_cases", model).stdout.splitlines()
    profile, unattached = map(json.loads, reports)
    assert (unattached["decode"]["tokens"], unattached["checks"]["llama_callback"]) == (
        3,
        "violated",
    )
    assert counts == "5 -1"
    assert (profile["prefill"]["passes"], profile["prefill"]["tokens"]) == (1, 2)
    decode = profile["decode"]
    assert (decode["passes"], decode["sampled_passes"], decode["tokens"]) == (4, 2, 8)
    assert decode["bytes"] == 4 * WEIGHT_BYTES + 2 * sum(range(2, 6)) * CACHE_BYTES
    assert profile["checks"]["token_accounting"] == "passed"


def test_the_example_names_a_model_that_it_cannot_load(programs):
    assert (
        "cannot load the model absent"
        in run(programs / "llama_generate", "absent", status=2).stderr
    )
