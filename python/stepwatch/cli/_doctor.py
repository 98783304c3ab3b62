import os
import platform
from collections.abc import Iterator

import click

from stepwatch import _core
from stepwatch._peaks import device_name, dtype_name, measure_peak
from stepwatch.cli._common import BadInput

# NVIDIA's, AMD's and WSL's. With none of them there is no reason to wait for torch's import.
_GPU_FILES = ("/proc/driver/nvidia", "/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


@click.command(short_help="Show this machine's clock, devices and peak rates.")
@click.option(
    "--measure",
    is_flag=True,
    help="Measure and save the peak FLOP/s and bandwidth of the CPU, and of any unknown GPU.",
)
@click.option("--device", metavar="DEVICE", help="Measure only this device, e.g. cpu or cuda:1.")
@click.option("--dtype", metavar="DTYPE", help="Measure this dtype's rate, such as bf16.")
@click.option("--if-missing", is_flag=True, help="Measure only what is not known yet.")
def doctor(measure: bool, device: str | None, dtype: str | None, if_missing: bool) -> None:
    """Show this machine's clock, the cost of a section, and its devices with their peaks."""
    if not measure and (device or dtype or if_missing):
        raise click.UsageError("--device, --dtype and --if-missing need --measure")
    try:
        wanted = _wanted(device, dtype_name(dtype)) if measure else ()
        measured = [measure_peak(*each) for each in wanted if not (if_missing and _is_known(*each))]
        click.echo(machine := _core.describe_machine(), nl=False)
    except (ValueError, _core.Error) as error:
        raise BadInput(str(error)) from error
    click.echo(f"{'python':12}{platform.python_implementation()} {platform.python_version()}")
    click.echo(f"{'stacks':12}{_core.describe_stacks()}")
    for peak in measured:
        # The lines above have those that were remembered, of the devices that they know.
        known = _core.known_peak(peak.device, peak.dtype)
        is_above = peak.device in machine and str(known) == str(peak)
        figures = f"{peak.device}: {peak.dtype}, as above" if is_above else peak
        click.echo(f"{'measured':12}{figures} {peak.hint}".rstrip())


def _wanted(device: str | None, dtype: str) -> Iterator[tuple[str, str]]:
    """Yield each device and dtype to measure."""
    if device is not None:
        yield device, dtype
        return
    yield "cpu", "fp32" if dtype == "tf32" else dtype
    if not any(map(os.path.exists, _GPU_FILES)):
        return
    local = _core.known_peak(_core.local_device(), dtype)
    if not _is_in_table(local):
        yield from _unlisted_gpus(dtype)


def _unlisted_gpus(dtype: str) -> Iterator[tuple[str, str]]:
    from stepwatch._torch._peaks import import_torch, native_dtypes

    try:
        torch = import_torch()
    except _core.Error as error:
        click.echo(f"stepwatch: no GPU was measured: {error}", err=True)
        return
    if not torch.cuda.is_available():
        click.echo("stepwatch: no GPU was measured: torch finds none", err=True)
        return
    torch.cuda.init()
    devices = [f"cuda:{index}" for index in reversed(range(torch.cuda.device_count()))]
    first_of_each_model = {device_name(device) or device: device for device in devices}
    for name, device in first_of_each_model.items():
        for each in [dtype] if dtype else native_dtypes(device):
            if not _is_in_table(_core.known_peak(name, each)):
                yield device, each


def _is_in_table(peak: _core.Peak) -> bool:
    return peak.flops_source == peak.bandwidth_source == "table"


def _is_known(device: str, dtype: str) -> bool:
    return not _core.known_peak(device_name(device) or device, dtype).hint
