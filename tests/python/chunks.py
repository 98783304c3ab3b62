"""The parts of a run file, built by hand from docs/reference/format.md."""

import struct
import zlib


def fields(*values):
    """An int is a number, a float a real, a str text, and a tuple the fields of one item."""
    out = b""
    for value in values:
        match value:
            case int():
                while value >= 0x80:
                    out += bytes([value & 0x7F | 0x80])
                    value >>= 7
                out += bytes([value])
            case float():
                out += struct.pack("<d", value)
            case str():
                out += fields(len(value.encode())) + value.encode()
            case list():
                out += fields(len(value), *value)
            case tuple():
                out += fields(*value)
            case _:
                out += value
    return out


def chunk(tag, payload):
    header = b"\xf5swc" + tag.encode() + struct.pack("<II", len(payload), zlib.crc32(payload))
    return header + struct.pack("<I", zlib.crc32(header)) + payload
