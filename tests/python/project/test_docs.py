"""Every fenced block of the manual is run, as by a reader who follows its page in an empty folder.

- A block that starts with a comment such as `# train.py` is saved as that file.
- A `diff` edits those files. `@@` parts its hunks.
- `sh` runs line by line. A synopsis is held against `--help` instead.
- The other `python` blocks of a page are one session, after its commands.
- `c` and `cpp` are built and run. Those with no `main` get one, and `programs/doc_stand_ins.hpp`.
- `text` is output or a formula, but for the commands after a `$ `.
"""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import launchers
import pytest
from manual import PAGES, blocks, page_named, prose
from support import PROGRAMS, PYTHON, STEPWATCH, TOY_CONFIG, llama_prefix, run, without_findings

from stepwatch import cli

LANGUAGES = {"c", "cmake", "cpp", "diff", "python", "sh", "text"}

# Blocks that need a server or runs with known figures, and the tests that give them those.
RUN_ELSEWHERE = {
    ("outputs.md", "sql"): "test_export_tables.py",
    ("outputs.md", "cpp"): "test_prometheus.py",
    ("outputs.md", "python"): "test_prometheus.py",
    ("outputs.md", "promql"): "test_serve.py",
    ("outputs.md", "yaml"): "test_serve.py",
}

# How a command starts, and why it is not run here.
NOT_RUN = {
    "make demo": ".ci/run runs it",
    "make wheels": "it takes many minutes, and make test-wheels checks what it builds",
    "stepwatch run -- python examples/unmodified/slow_dataset.py": "test_install.py runs it",
    "make test": "it is what runs this",
    "stepwatch run -- transformers serve ": "it never ends; test_auto_batching.py has a server",
    "stepwatch report trace.json.gz ": "the README has no trace; profiling.md makes and reads one",
    "stepwatch profile  ": "it needs a running job; test_auto_profile.py asks one",
    "stepwatch run -- deepspeed ": "it needs DeepSpeed; make test-parallelism runs its launcher",
    "pip install ": "it needs a registry; test_install.py installs the package",
    "micromamba create ": "it needs a registry; scripts/llama-cpp does it before the tests",
    "python examples/llama/write_gguf.py": "it downloads gpt2; test_llama.py runs it",
    "cmake -S examples/llama ": "test_llama.py builds the example",
    "cmake --build build/llama": "test_llama.py builds the example",
    "curl -s 127.0.0.1:8080/completion ": "test_llama_programs.py sends requests to a server",
    "stepwatch run -- llama": "it needs a model; test_llama_programs.py runs it",
    "build/llama/llama_generate ": "test_llama.py runs it",
}

# What a guide tells its reader to see, in order.
SHOWS = {
    "gpu-waits.md": [
        r"\n\d\. Data loading is a bottleneck",
        r"\(train\.py:14\)",
        r"[├└] data ",
        r"\ntime per token .*%",
        r"Wrote report.html",
    ],
    "got-slower.md": [
        r"since\s+step\s+\d+",
        r"largest_weight\s+\(train\.py:7\)",
        r"\n120 steps in ",
        r"\n120 steps in ",
        r"wait\s+for\s+rank\s+0",
        r"upload_metrics\s+\(ranks\.py:10\)",
        r"\nrank .* busy +waiting ",
    ],
    "it-hangs.md": [
        r"\n1\. error: Step 30 has not ended after ",
        r"blocked\s+in\s+stuck\.py:19",
        r"\nstuck\.py:19 .* blocked",
        r"\n1\. error: Rank 1 ran out of data after 30 steps",
        r" all_reduce #36\n.* barrier #36\n",
    ],
    "slow-serving.md": [
        r"96 steps in ",
        r"\nprefill .*%.*\ndecode .*%",
        r"\ntime to first token \(TTFT\) +6 ",
        r"\ndecode +share .*\n(.*\n)*?lm_head ",
        r"32 steps in ",
        r"\ntime per token .*%",
        r"\nTPOT p50 ",
        r"It\s+was\s+queued",
        r"\nby TTFT .* queue \d+%",
    ],
    "tune-a-kernel.md": [
        r"plain: p50 ",
        r"x the time of ",
        r"\nfastest: \d+",
        r"GB/s .*%.*memory-bound",
        r"cold cache",
        r"seconds in the job: \d",
    ],
    "gate-in-ci.md": [
        r"\nSlower: time per token ",
        r"`forward` accounts for ",
        r"\nGate failed: ",
        r"exit status 1\n",
        r"\nGate ",
    ],
    "cpp-engine.md": [
        r"50 steps in .* tokens/s",
        r"[├└] lm_head ",
        r"\nphase .* MBU .*\ndecode .*%",
        r"\nlm_head .* head\n",
        r"\ntime per token .*%",
    ],
}

# What the pages take for granted.
JOB = """\
import stepwatch as sw

for batch in sw.iterate(range(40)):
    with sw.section("forward"):
        sum(range(10_000))
    sw.work(tokens=8)
    sw.step()
"""
SESSION = """\
import stepwatch as sw

loader, n = [[1, 2], [3, 4]], 2
model = sw.Model(layers=2, hidden_size=8, heads=4, mlp_size=16, vocabulary=32)
"""

BLOCKS = [
    block
    for page in PAGES
    for block in blocks(page)
    if (block.page, block.language) not in RUN_ELSEWHERE
]
COMMANDS = [command for block in BLOCKS for command in block.commands]
NATIVE = [block for block in BLOCKS if block.language in ("c", "cpp") and not block.file]
WHOLE = [block for block in NATIVE if "int main(" in block.text]
LLAMA = [block for block in NATIVE if "LlamaProfiler" in block.text]
FRAGMENTS = [block for block in NATIVE if block not in WHOLE + LLAMA]


def is_synopsis(command):
    found = re.match(r"stepwatch (\w+) .*\[", command)
    return found and found[1] in cli.main.commands


def is_run(command):
    return not is_synopsis(command) and not command.startswith(tuple(NOT_RUN))


def is_followed(block):
    return block.file or block.language in ("python", "diff") or any(map(is_run, block.commands))


def page_cases():
    for page in PAGES:
        if steps := [block for block in BLOCKS if block.page == page.name and is_followed(block)]:
            slow = any(
                re.search("torch|transformers|jax|cmake|--measure", block.text) for block in steps
            )
            yield pytest.param(page.name, steps, id=page.name, marks=[pytest.mark.slow] * slow)


def write_program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def edit(files, diff):
    for hunk in diff.text.split("@@\n"):
        lines = [line or " " for line in hunk.splitlines()]
        old, new = (
            "".join(f"{line[1:]}\n" for line in lines if line[0] in signs) for signs in (" -", " +")
        )
        places = [file for file in files for _ in range(file.read_text().count(old))]
        assert len(places) == 1, f"{diff}: a hunk fits in {len(places)} places:\n{hunk}"
        places[0].write_text(places[0].read_text().replace(old, new))


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """A folder with the programs and runs that pages name without making them."""
    folder = tmp_path_factory.mktemp("stand-ins")
    (folder / "train.py").write_text(JOB)
    write_program(folder / "engine", f"#!{PYTHON}\n{JOB}")
    # It goes on for long enough to have samples of its stack.
    saving = {"STEPWATCH_DIR": "runs", "STEPWATCH_STACKS": 1}
    run(PYTHON, "-c", f"{JOB}import time; time.sleep(1)", cwd=folder, env=saving)
    return folder


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """The reader's environment: launchers that stay on loopback, and peaks that are remembered."""
    folder = tmp_path_factory.mktemp("reader")
    for command in [launchers.torchrun(1), launchers.mpirun(4)[:-2]]:
        real = shlex.join(map(str, [shutil.which(command[0]) or "false", *command[1:]]))
        write_program(folder / Path(command[0]).name, f'#!/bin/sh\nexec {real} "$@"\n')
    path = os.pathsep.join([str(folder), str(STEPWATCH.parent), os.environ["PATH"]])
    return {"PATH": path, "STEPWATCH_CACHE_DIR": folder, "GLOO_SOCKET_IFNAME": "lo"}


@pytest.mark.parametrize(("page", "steps"), list(page_cases()))
def test_a_page_can_be_followed_from_top_to_bottom(tmp_path, stand_ins, reader, page, steps):
    is_guide = page_named(page).parent.name == "guides"
    if not is_guide:
        shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    files, unused, session, printed = [], None, "", ""
    for block in steps:
        if block.file:
            files.append(tmp_path / block.file)
            files[-1].write_text(block.text)
            unused = block
        elif block.language == "diff":
            edit(files, block)
            unused = block
        elif block.language == "python":
            session += "\n" * (block.line - 1 - session.count("\n")) + block.text
        for command in filter(is_run, block.commands):
            done = run("bash", "-o", "pipefail", "-c", command, cwd=tmp_path, env=reader)
            printed += done.stdout + done.stderr
            unused = None
    assert unused is None, f"no command runs {unused}"

    if session:
        # A traceback then has the page's name and line numbers.
        code = f"exec(compile({session!r}, {page!r}, 'exec'))"
        done = run(PYTHON, "-c", code if is_guide else SESSION + code, cwd=tmp_path, env=reader)
        assert without_findings(done.stderr) == ""
        printed += done.stdout
    for pattern in SHOWS[page] if is_guide else []:
        found = re.search(pattern, printed)
        assert found, f"{pattern} is not in:\n{printed}"
        printed = printed[found.end() - 1 :]


def compile_native(source, *options):
    include = run(STEPWATCH, "config", "--include-dir").stdout.strip()
    libraries = run(STEPWATCH, "config", "--libs").stdout.split()
    compiler = ["cc"] if source.suffix == ".c" else ["c++", "-std=c++20"]
    run(*compiler, f"-I{include}", f"-I{PROGRAMS}", source, *options, *libraries, cwd=source.parent)
    return source.parent / "a.out"


def with_a_main(fragments):
    """One program for all, as each takes seconds to compile. Its argument says which to run."""
    includes, cases = '#include "doc_stand_ins.hpp"\n', ""
    for block in fragments:
        includes += "".join(re.findall(r"^#include.*\n", block.text, re.M))
        body = re.sub(r"^#include.*", "", block.text, flags=re.M)
        place = f'#line {block.line} "{block.page}"'
        cases += f'if (chosen == "{block}") {{\n{place}\n{body}return 0; }}\n'
    main = "int main(int, char** words) {\nconst std::string chosen = words[1];\n"
    return f"{includes}{main}{cases}return 1; }}\n"


@pytest.fixture(scope="module")
def fragments(tmp_path_factory):
    source = tmp_path_factory.mktemp("fragments") / "main.cpp"
    source.write_text(with_a_main(FRAGMENTS))
    return compile_native(source)


@pytest.mark.slow
@pytest.mark.parametrize("block", WHOLE, ids=str)
def test_a_native_program_builds_and_prints_its_sections(tmp_path, block):
    source = tmp_path / f"main.{block.language}"
    source.write_text(block.text)
    printed = run(compile_native(source), cwd=tmp_path).stdout
    names = re.findall(r'(?:SECTION\(|section_begin\(NULL, )"(\w+)"', block.text)
    if "stepwatch_profiler_report" in block.text:
        assert re.match("the longest operation is (attention|mlp|lm_head)\n", printed)
    else:
        assert set(re.findall(r"[├└] (\w+) ", printed)) == {*names, "unattributed"}


@pytest.mark.slow
@pytest.mark.parametrize("block", FRAGMENTS, ids=str)
def test_a_cpp_fragment_runs(tmp_path, fragments, block):
    config = json.dumps(TOY_CONFIG | {"dtype": "bfloat16"})
    (tmp_path / "checkpoint").mkdir()
    for folder in (tmp_path, tmp_path / "checkpoint"):
        (folder / "config.json").write_text(config)
    printed = run(fragments, block, cwd=tmp_path).stdout
    assert bool(printed) == ("std::cout" in block.text)


@pytest.mark.slow
def test_the_llama_fragment_compiles(tmp_path):
    """To run, it needs a model: test_llama.py runs the same calls on one."""
    source = tmp_path / "main.cpp"
    given = "llama_model* model;\nllama_context_params parameters;\nllama_batch batch;\n"
    source.write_text(f"#include <stepwatch/llama.hpp>\n{given}{with_a_main(LLAMA)}")
    assert LLAMA
    compile_native(source, f"-I{llama_prefix() / 'include'}", "-fsyntax-only")


def options_in(text):
    return re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)


@pytest.mark.parametrize("name", cli.main.commands)
def test_a_commands_synopses_have_the_options_of_its_help(name):
    shown = run(STEPWATCH, name, "--help").stdout.partition("\nOptions:\n")[2]
    rows = re.findall(r"^  (-.*?)(?:  |$)", shown, re.M)
    spellings = [set(options_in(row)) for row in rows if "--help" not in row]
    synopses = [line for line in COMMANDS if is_synopsis(line) and line.split()[1] == name]
    given = set(options_in(" ".join(synopses)))
    assert synopses
    assert given - set().union(*spellings) == set()
    assert [option for option in spellings if not option & given] == []


def test_no_block_is_passed_over():
    assert [str(block) for block in BLOCKS if block.language not in LANGUAGES] == []
    assert [str(block) for block in BLOCKS if block.language == "cmake" and not block.file] == []
    assert [page.name for page in PAGES if re.search("```|~~~", prose(page))] == []


def test_each_command_that_is_excused_is_in_the_manual():
    assert [start for start in NOT_RUN if not any(c.startswith(start) for c in COMMANDS)] == []


@pytest.mark.parametrize(("page", "language"), RUN_ELSEWHERE)
def test_the_blocks_left_to_another_test_are_taken_up_there(page, language):
    (test,) = Path(__file__).parents[1].glob(f"*/{RUN_ELSEWHERE[page, language]}")
    assert f'samples("{page}", "{language}")' in test.read_text("utf-8")
