import contextlib
import os
import threading
from pathlib import Path

import click

from stepwatch import Error, _core, to_prometheus
from stepwatch.cli._common import BadInput, folder_argument, refuse_traces, run_option
from stepwatch.cli._metrics import metric_options


@click.command()
@folder_argument
@run_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=9849,
    show_default=True,
    help="The port to listen on. 0 picks a free one.",
)
@metric_options
def serve(
    path: Path, run_id: str | None, host: str, port: int, labels: dict[str, str], max_names: int
) -> None:
    """Serve a job's metrics to Prometheus, from its folder.

    Each scrape reads only what the job has added, and a newer run takes the place of the last.
    """
    # Here, because http.server would slow the start of every other command.
    from stepwatch.cli._endpoint import MetricsServer

    if not os.path.exists(path):
        raise BadInput(f"{path} does not exist. If the job has not started, create the folder.")
    refuse_traces(path)
    read, lock = _core.RunReader(path, run_id or "").read, threading.Lock()

    def metrics() -> str:
        with lock:
            return to_prometheus(read(), labels=labels, max_names=max_names)

    try:
        metrics()
    except Error as error:
        click.echo(f"Scrapes fail until there is a run: {error}", err=True)
    try:
        server = MetricsServer(host, port, metrics)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(f"cannot listen on {host!r}, port {port}: {reason}") from None
    with server, contextlib.suppress(KeyboardInterrupt):
        click.echo(f"Serving {server.url}")
        if not server.is_loopback:
            click.echo("Warning: other hosts can read these metrics, with no password.", err=True)
        server.serve_forever()
