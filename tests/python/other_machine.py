"""Makes a run file look as if another machine, or another release, had written it."""

import struct
import zlib


def disguise(process, field):
    """Change the last letter of its "host" or "device"."""
    text = getattr(process, field).encode()
    known = bytes([len(text)]) + text
    rewrite_identity(process, known, known[:-1] + b"~")


def rewrite_identity(process, old, new):
    """Replace bytes in the first chunk, which says who the process is."""
    data = process.file.read_bytes()
    (length,) = struct.unpack_from("<I", data, 20)
    payload = data[32 : 32 + length]
    assert old in payload
    payload = payload.replace(old, new, 1)
    header = data[12:20] + struct.pack("<II", len(payload), zlib.crc32(payload))
    chunk = header + struct.pack("<I", zlib.crc32(header)) + payload
    process.file.write_bytes(data[:12] + chunk + data[32 + length :])
