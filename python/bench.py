"""Sets the module beside the library, which the C API calls with no copy.

Usage: bench.py LIBHOTSWAP OBJECT...
"""

import ctypes
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import hotswap_rewrite as hotswap

RUNS = 201
TARGET = 1.10
REWRITTEN = 1


def medians(calls: list[Callable[[], object]]) -> list[float]:
    """In milliseconds. The calls take turns, so that a busy moment hits them alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(RUNS):
        # In a fixed order, one call would always find the caches that another has warmed.
        for call, own in random.sample(list(zip(calls, times, strict=True)), len(calls)):
            call()
            start = time.perf_counter()
            call()
            own.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(own) for own in times]


def measure(library: ctypes.CDLL, path: Path) -> None:
    data = path.read_bytes()

    def from_c() -> None:
        result, size = ctypes.c_void_p(), ctypes.c_size_t(len(data))
        verdict = library.hotswap_rewrite(data, size, None, ctypes.byref(result))
        library.hotswap_result_free(result)
        if verdict != REWRITTEN:
            sys.exit(f"{path} was not rewritten")

    base, own = medians([from_c, lambda: hotswap.rewrite(data).data])
    judged = "within" if own / base <= TARGET else "OVER"
    print(f"{path.stem}: {len(data) / 1e6:.2f} MB; library {base:.2f} ms, module {own:.2f} ms")
    print(f"  {own / base:.3f} times as long, {judged} the target of {TARGET}")


if __name__ == "__main__":
    for name in sys.argv[2:]:
        measure(ctypes.CDLL(sys.argv[1]), Path(name))
