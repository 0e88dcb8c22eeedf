"""The GIL, other threads and Ctrl-C."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import hotswap_rewrite as hotswap
import pytest
from support import run, zipped

CALLS = {
    "rewrite": lambda data: hotswap.rewrite(data, jobs=1),
    "check": lambda data: hotswap.check(data, jobs=1),
    "verify": lambda data: hotswap.verify(data, data, jobs=1, source_isa=B0, target_isa=B0),
}
B0 = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+"


@pytest.fixture
def no_forced_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("name", CALLS)
def test_another_thread_runs_during_the_work_and_may_change_the_input(
    gemm, name, no_forced_switches
):
    data, go = bytearray(gemm), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and data.clear())
    other.start()
    go.set()
    for _ in range(1000):
        CALLS[name](data)
        if not data:
            break
    assert not data
    other.join()


def test_many_threads_get_the_same_bytes(gemm):
    with ThreadPoolExecutor(8) as pool:
        outputs = set(pool.map(lambda data: hotswap.rewrite(data).data, [gemm] * 32))
    assert outputs == {hotswap.rewrite(gemm).data}


def processor_time(call):
    start = time.process_time()
    call()
    return time.process_time() - start


@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_stops_long_work(gemm, name):
    """It counts the processor's time, which a busy machine does not stretch."""
    copies, whole = 4, 0
    while whole < 0.5:
        copies *= 2
        archive = zipped({f"{index}.co": gemm + bytes(index) for index in range(copies)})
        whole = processor_time(lambda: CALLS[name](archive))

    def interrupted():
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_PROF, 0.02)
            CALLS[name](archive)

    before = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        assert processor_time(interrupted) < whole / 2
    finally:
        signal.signal(signal.SIGPROF, before)


def test_ctrl_c_ends_the_command():
    os.mkfifo("pipe")

    def interrupt():
        # This returns once the command has opened the other end, where it would wait for ever.
        end = os.open("pipe", os.O_WRONLY)
        # Python may still be inside the call that starts it.
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return end

    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        end = pool.submit(interrupt)
        hotswap.rewrite("pipe", output="out")
    with pytest.raises(BrokenPipeError):
        os.write(end.result(), b"nobody reads this")
    assert os.listdir() == ["pipe"]


def test_the_interpreter_may_end_during_the_work(gemm):
    script = """
import sys, threading, time, hotswap_rewrite as hotswap
def work(data):
    while True:
        hotswap.rewrite(data)
threading.Thread(target=work, args=[sys.stdin.buffer.read()], daemon=True).start()
time.sleep(0.2)
"""
    for data in gemm, zipped({f"{index}.co": gemm for index in range(200)}):
        assert run(sys.executable, "-c", script, input=data).stderr == b""
