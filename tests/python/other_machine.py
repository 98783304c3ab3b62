"""Makes a run file look as if another machine had written it."""

import struct
import zlib


def disguise(process, field):
    """Change the last letter of its "host" or "device", which the first chunk holds."""
    data = process.file.read_bytes()
    (length,) = struct.unpack_from("<I", data, 20)
    text = getattr(process, field).encode()
    known = bytes([len(text)]) + text
    payload = data[32 : 32 + length]
    assert known in payload
    payload = payload.replace(known, known[:-1] + b"~", 1)
    header = data[12:24] + struct.pack("<I", zlib.crc32(payload))
    chunk = header + struct.pack("<I", zlib.crc32(header)) + payload
    process.file.write_bytes(data[:12] + chunk + data[32 + length :])
