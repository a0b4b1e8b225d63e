"""Counts the page faults of a piece of Python, through ctypes. The structs are those of perfev.h."""

import ctypes
import mmap
from ctypes import POINTER, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

PERFEV_TOTAL: int = 0


class Error(ctypes.Structure):
    """The start of perfev_error, which is all that is read here."""

    _fields_ = [
        ("size", c_uint32),
        ("reason", c_uint32),
        ("code", c_int32),
        ("event", c_int32),
        ("cpu", c_int32),
        ("tid", c_int32),
        ("offset", c_uint32),
        ("length", c_uint32),
        ("message", c_char_p),
        ("hint", c_char_p),
    ]


class Count(ctypes.Structure):
    """perfev_count."""

    _fields_ = [
        *((name, c_uint64) for name in ("value", "raw", "enabled_ns", "running_ns", "lost")),
        *((name, c_uint32) for name in ("event", "status")),
        *((name, c_int32) for name in ("cpu", "tid", "part", "reserved")),
    ]


library: ctypes.CDLL = ctypes.CDLL("libperfev.so.1")
library.perfev_last_error.restype = POINTER(Error)
library.perfev_read.argtypes = [c_void_p, c_uint32, POINTER(Count), c_size_t]


def checked(result: int) -> int:
    if result < 0:
        error: Error = library.perfev_last_error().contents
        raise OSError(-result, f"{error.message.decode()}\nhint: {error.hint.decode()}")
    return result


def main() -> None:
    monitor: c_void_p = c_void_p()
    counts: ctypes.Array[Count] = (Count * 2)()
    memory: mmap.mmap = mmap.mmap(-1, 1000 * mmap.PAGESIZE)
    checked(library.perfev_open(b"{page-faults,task-clock}:u", None, ctypes.byref(monitor)))
    try:
        checked(library.perfev_enable(monitor))
        for page in range(1000):
            memory[page * mmap.PAGESIZE] = 1
        checked(library.perfev_disable(monitor))
        checked(library.perfev_read(monitor, PERFEV_TOTAL, counts, len(counts)))
    finally:
        library.perfev_close(monitor)
    print(f"{counts[0].value} page faults in {counts[1].value} ns")


if __name__ == "__main__":
    main()
