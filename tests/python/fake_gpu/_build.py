"""Compiles the back end, once for each version of torch and of the source."""

import fcntl
import hashlib
import os
import subprocess
from pathlib import Path

import torch

FOLDER = Path(__file__).resolve().parent
CACHE = FOLDER.parents[2] / "build" / "fake_gpu"


def library():
    sources = [FOLDER / "backend.cpp", FOLDER / "timeline.hpp", Path(__file__)]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    built = CACHE / f"{torch.__version__}-{digest[:16]}.so"
    if not built.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with open(CACHE / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not built.exists():
                _compile(sources[0], CACHE / "unfinished.so")
                os.replace(CACHE / "unfinished.so", built)
    return built


def _compile(source, output):
    home = Path(torch.__file__).parent
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC", "-o", output, source]
    command += [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
    command += ["-isystem", home / "include", f"-L{home / 'lib'}", "-lc10", "-ltorch_cpu"]
    subprocess.run(command, check=True)
