"""Made-up readings of sensors, added to the files of a job on a manual clock: a test double."""

import struct
import zlib

import stepwatch as sw

# Each one's place in a reading, and its unit in the file.
_SENSORS = {"cpu": (0, 1e6), "cpu_wait": (1, 1e6), "throttled": (3, 1e6), "resident": (8, 1)}


def _number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)


def with_sensors(folder, seconds, **rates):
    """Give the run, in which each sensor rose at its rate for so many seconds."""
    readings = 100
    payload = _number(readings)
    for now_s in (seconds * at / readings for at in range(readings)):
        values = [0] * 9
        for name, rate in rates.items():
            place, unit = _SENSORS[name]
            values[place] = round(rate * now_s * unit) + 1
        payload += b"".join(map(_number, (round(now_s * 1e9), len(values), *values)))
    header = b"\xf5swcSENS" + struct.pack("<II", len(payload), zlib.crc32(payload))
    for file in folder.glob("*.stepwatch"):
        with file.open("ab") as out:
            out.write(header + struct.pack("<I", zlib.crc32(header)) + payload)
    return sw.read_run(folder)
