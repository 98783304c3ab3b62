"""A command line's secrets reach no file and no output, and headings stay short."""

import shlex

import pytest
from other_machine import rewrite_identity
from support import PYTHON, STEPWATCH, run

import stepwatch as sw
from stepwatch._core import mask_secrets

RANDOM = "q7Zr4Lm9Xw2Tb6Vn8Kd3Hs5Jf1Gc0Py4"


@pytest.mark.parametrize(
    "masked",
    [
        "--hf_token=*** --api-key *** --lr 3",
        "--token *** --key *** --password *** --db-pass *** -secret ***",
        "--hub_token *** --wandb-key *** --use_auth_token *** --clientSecret=***",
        "env HF_TOKEN=*** PGPASSWORD=*** AWS_SECRET_ACCESS_KEY=*** HF_TOKEN_2=*** python",
        "OPENAI_API_KEY_PROD=*** +logger.wandb.api_key=*** WANDB.API_KEY ***",
        "--env=HF_TOKEN=*** --export A=1,MY_TOKEN=***",
        "bash -lc 'HF_TOKEN=*** python train.py --api-key *** --lr 3'",
        "sh -c 'train --password \"***\" --lr 3'",
        "python -c \"login(token='***'); os.environ['HF_TOKEN'] = '***'\"",
        """--config '{"api_key": "***", "lr": 3}'""",
        "--header 'Authorization: Bearer ***' -H 'X-Api-Key: ***'",
        "https://***@github.com/a/b 'https://host/a?sv=1&sig=***&b=2'",
    ],
)
def test_values_with_a_telling_name_are_masked(masked):
    assert mask_secrets(shlex.split(masked.replace("***", "hunter2"))) == shlex.split(masked)
    assert mask_secrets(shlex.split(masked)) == shlex.split(masked)


@pytest.mark.parametrize(
    ("given", "masked"),
    [
        ("--password=two words", "--password=***"),
        ("--password=1234", "--password=***"),
        (r'{"password": "a\"b c", "n": 1}', '{"password": "***", "n": 1}'),
        ("--db=postgres://me:p@ss@host:5432/db", "--db=postgres://***@host:5432/db"),
        ("s3://id:with/slash@bucket/data", "s3://***@bucket/data"),
        ("redis://:pw@host", "redis://***@host"),
        (f"hf_{RANDOM}", "***"),
        (f"--login=sk-proj-{RANDOM}", "--login=***"),
        (f"git clone ghp_{RANDOM} here", "git clone *** here"),
        (f"AKIA{RANDOM[:16].upper()}", "***"),
        (f"eyJ{RANDOM}.{RANDOM}.{RANDOM}", "***"),
        (f"--pem=-----BEGIN PRIVATE KEY-----\n{RANDOM}", "--pem=***"),
    ],
)
def test_credentials_and_known_shapes_are_masked(given, masked):
    assert mask_secrets([given]) == [masked]


@pytest.mark.parametrize(
    "harmless",
    [
        "--max-tokens 512 --tokenizer gpt2 --max_new_tokens=64 --tokens-per-batch 4096",
        "--eos_token '</s>' --pad_token_id 0 --token-budget 9 --loss-per-token mean",
        "--text_key text --label-key=y --key-dim 64 --num_key_value_heads 8 --keyword cat",
        "--monkey see --author me --forward-pass fused --keep-last 3",
        "--use-auth-token --lr 3 --use_auth_token True --token=None",
        "--token-file /run/t --password-env PW --secret-name prod TOKENIZERS_PARALLELISM=0",
        "ssh://git@host/a https://host:8080/@me/x?page=2 hf://datasets/a/b@main",
        "hf_model_with_a_long_descriptive_name sk-learn-baseline-of-tuesday task-1",
        "--resume 5f1c0de5f1c0de5f1c0de5f1c0de5f1c0de5f1c0 key value '' = :// --token",
    ],
)
def test_harmless_arguments_stay(harmless):
    assert mask_secrets(shlex.split(harmless)) == shlex.split(harmless)


def everything_shown(runs, out):
    out.mkdir()
    run(STEPWATCH, "report", runs, "--html", out / "page.html")
    run(STEPWATCH, "export", runs, "--format", "csv", "-o", out / "csv")
    saved = sw.read_run(runs)
    texts = [saved.format_report(), saved.to_json(), run(STEPWATCH, "top", runs, "--once").stdout]
    return texts + [(out / name).read_text("utf-8") for name in ("page.html", "csv/processes.csv")]


def test_a_secret_is_not_saved_even_where_the_command_is_cut(script, runs, tmp_path):
    job = [PYTHON, str(script("print(sys.argv[1]); sw.step()")), "--token=hunter2"]
    filler = "x" * (4096 - len(" ".join(job)) - 16)
    done = run(STEPWATCH, "run", "-o", runs, *job, filler, f"hf_{RANDOM}")
    assert (done.stdout, "hunter2" in done.stderr) == ("--token=hunter2\n", False)
    (file,) = runs.iterdir()
    assert b"hunter2" not in file.read_bytes()
    assert RANDOM[:4].encode() not in file.read_bytes()


def test_a_secret_in_an_older_file_is_in_no_output(python, runs, tmp_path):
    python("sw.step()", "--token=x", env={"STEPWATCH_DIR": runs})
    rewrite_identity(sw.read_run(runs).processes[0], b"\x0b--token=***", b"\x0f--token=hunter2")
    for text in everything_shown(runs, tmp_path / "out"):
        assert ("--token=***" in text, "hunter2" in text) == (True, False)


def test_a_variable_given_as_the_program_is_masked_in_the_error(tmp_path):
    done = run(STEPWATCH, "run", "HF_TOKEN=hunter2", PYTHON, cwd=tmp_path, status=2)
    assert "cannot run HF_TOKEN=***:" in done.stderr


def test_headings_have_a_short_form_and_the_page_the_whole(python, runs):
    arguments = ["a\n  b", *(f"--option-{number}" for number in range(40))]
    python("sw.step()", *arguments, env={"STEPWATCH_DIR": runs})
    saved = sw.read_run(runs)
    heading = saved.format_report(width=500).splitlines()[0]
    assert heading.partition(" ")[2].startswith("job.py a b --option-0 ")
    assert (heading.endswith(" ..."), len(heading) <= 76) == (True, True)
    page = saved.to_html()
    assert (f"<h1>{heading}</h1>" in page, "--option-39" in page) == (True, True)
    assert saved.processes[0].command[2:] == arguments
