"""Brings the ranks' run files to one of them, for a cluster with no shared disk."""

from __future__ import annotations

import os

from stepwatch import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def gather(
    directory: str | os.PathLike[str], *, dst: int = 0, group: Any = None
) -> _core.Run | None:
    """Copy what every rank has recorded into `directory` on rank `dst`, and return the run there.

    This is a collective of `torch.distributed`: every rank of `group` must call it. The others get
    None. A rank that saves no run sends its window since the last reset.
    """
    import torch.distributed as distributed

    if not distributed.is_available() or not distributed.is_initialized():
        raise _core.Error("gather needs torch.distributed: call init_process_group first")
    directory = os.path.expanduser(directory)
    rank = distributed.get_rank()
    _core.set_rank(rank, distributed.get_world_size())
    shared_id = [_core.capture_place()[1] or _core.make_run_id()]
    distributed.broadcast_object_list(shared_id, dst, group)

    # One rank at a time, so that `dst` never holds more than one's files. An error waits for the
    # end, because the other ranks would hang without it.
    failure = None
    for sender in distributed.get_process_group_ranks(group or distributed.group.WORLD):
        parcel: list[Any] = [_own_files(shared_id[0]) if sender == rank else None]
        if rank == sender != dst:
            distributed.send_object_list(parcel, dst, group)
        elif rank == dst:
            if sender != dst:
                distributed.recv_object_list(parcel, sender, group)
            failure = _store(parcel[0], directory) or failure
    if failure is not None:
        raise _core.Error(f"cannot gather into {os.fspath(directory)}: {failure}")
    return _core.read_run(directory, shared_id[0]) if rank == dst else None


def _own_files(run_id: str) -> list[tuple[str, str, bytes]] | str:
    """Return the path, name and bytes of this process's file and its workers'; or what is wrong."""
    folder, own_id = _core.capture_place()
    if not own_id:
        return [("", *_core.window_as_run_file(run_id))]
    _core.process_recorder.flush()
    try:
        processes = _core.read_run(folder, own_id).processes
        host, pid = os.uname().nodename, os.getpid()
        own = [
            each.file
            for each in processes
            if each.host == host and pid in (each.pid, each.parent_pid)
        ]
        # Each host may have made up an id of its own.
        start = _core.file_name_part(run_id)
        return [
            (str(file), f"{start}.{file.name.partition('.')[2]}", _core.file_in_run(file, run_id))
            for file in own
        ]
    except OSError as error:
        return str(error)


def _store(
    files: list[tuple[str, str, bytes]] | str, directory: str | os.PathLike[str]
) -> str | None:
    if isinstance(files, str):
        return files
    try:
        os.makedirs(directory, exist_ok=True)
        for source, name, content in files:
            target = os.path.join(directory, os.path.basename(name))
            if _is_the_original(source, target, content):
                continue
            with open(f"{target}.part", "wb") as file:
                file.write(content)
            os.replace(f"{target}.part", target)
    except OSError as error:
        return str(error)
    return None


def _is_the_original(source: str, target: str, content: bytes) -> bool:
    """On a disk that is shared after all, its process is still appending to it."""
    if os.path.realpath(target) != source or not os.path.exists(target):
        return False
    with open(target, "rb") as file:
        return file.read(len(content)) == content
