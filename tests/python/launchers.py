"""Real launchers, kept on loopback."""

import socket

from support import SCRIPTS

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}


def torchrun(ranks):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    address = ["--master-addr", "127.0.0.1", "--master-port", port]
    return [SCRIPTS / "torchrun", "--nproc-per-node", ranks, *address]


def mpirun(ranks):
    local = ["--host", f"localhost:{ranks}", "--mca", "oob_tcp_if_include", "lo"]
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", *local, "-np", ranks]
