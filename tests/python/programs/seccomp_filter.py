"""A container's filter of system calls, which a test program puts on itself."""

import ctypes
import platform
import struct

NUMBERS = {
    "process_vm_readv": {"x86_64": 310, "aarch64": 270},
    "sched_setattr": {"x86_64": 314, "aarch64": 274},
}


def filter_call(action, call="process_vm_readv"):
    """Have seccomp answer that system call so, in this thread and those that it starts."""
    number = NUMBERS[call][platform.machine()]
    rules = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, action), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    assert prctl(38, word(1), word(0), word(0), word(0)) == 0  # no new privileges
    assert prctl(22, word(2), struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
