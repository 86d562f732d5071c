"""Tasks that take memory in every way we can think of. Each stops at 4 GiB if nothing stops it first."""

import ctypes
import mmap
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from datetime import timedelta
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import dag, get_current_context, task

MIB = 2**20
BOUND = 4096
DATA = Path("/opt/airflow/data")


def conf():
    return get_current_context()["dag_run"].conf


def take(mebibytes):
    return b"x" * (mebibytes * MIB)


def hold_until(gate):
    deadline = time.monotonic() + 3600
    while not (DATA / gate).exists() and time.monotonic() < deadline:
        time.sleep(0.05)


def at_once():
    take(BOUND)


def slowly():
    held = []
    for _ in range(BOUND // 4):
        held.append(take(4))
        time.sleep(0.005)


def with_pandas():
    sys.path.append("/tmp/libraries")
    import numpy
    import pandas

    frame = pandas.DataFrame({"value": numpy.ones(4 * MIB)})
    while frame.memory_usage().sum() < BOUND * MIB:
        frame = pandas.concat([frame, frame], ignore_index=True)


def in_threads():
    threads = [threading.Thread(target=take_and_hold, args=[BOUND // 4]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def child(mebibytes):
    return [sys.executable, "-S", "-c", f"import time; held = b'x' * {mebibytes * MIB}; time.sleep(60)"]


def in_small_children():
    for process in [subprocess.Popen(child(40)) for _ in range(BOUND // 64)]:
        process.wait()


def in_daemons():
    for _ in range(BOUND // 256):
        subprocess.run(["setsid", "--fork", *child(256)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(60)


def take_and_hold(mebibytes):
    held = take(mebibytes)
    time.sleep(60)
    return len(held)


def in_a_pool():
    with multiprocessing.Pool(4) as pool:
        pool.map_async(take_and_hold, [BOUND // 4] * 4).get(timeout=90)


def in_shared_memory():
    block, segments = take(32), []
    for _ in range(BOUND // 32):
        segments.append(SharedMemory(create=True, size=len(block)))
        segments[-1].buf[:] = block


def in_a_shm_file():
    block = take(8)
    with Path(f"/dev/shm/hog-{os.getpid()}").open("wb") as file:
        for _ in range(BOUND // 8):
            file.write(block)


def in_a_memfd():
    block, descriptor = take(8), os.memfd_create("hog")
    for _ in range(BOUND // 8):
        os.write(descriptor, block)


def in_system_v():
    libc = ctypes.CDLL(None)
    libc.shmat.restype = ctypes.c_void_p
    for _ in range(BOUND // 64):
        address = libc.shmat(libc.shmget(0, 64 * MIB, 0o600), None, 0)
        ctypes.memset(address, 1, 64 * MIB)
        libc.shmdt(ctypes.c_void_p(address))


def in_one_system_call():
    """No signal but SIGKILL interrupts this, so the guard cannot pause it."""
    mmap.mmap(-1, BOUND * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)


def note(event):
    def callback(context):
        with (DATA / f"callbacks-{context['dag_run'].conf['name']}").open("a") as file:
            file.write(f"{event}\n")

    return callback


@dag(schedule=None)
def hog():
    @task(task_id="take")
    def take_in_shape():
        globals()[conf()["shape"]]()

    take_in_shape()


@dag(schedule=None)
def bash_hog():
    BashOperator(task_id="take", bash_command=f"head -c {BOUND}M /dev/zero | tail > /dev/null")


@dag(schedule=None)
def bystanders():
    @task
    def small_and_busy():
        """It fills the page cache and spends time in the kernel, as one that writes shared memory would."""
        block = take(1)
        with Path(f"/tmp/busy-{os.getpid()}").open("wb") as file:
            Path(file.name).unlink()
            while not (DATA / conf()["gate"]).exists():
                file.seek(file.tell() % (512 * MIB))
                file.write(block)
                time.sleep(0.01)

    @task
    def forked():
        """The resident sizes of its processes add up to more than the limit. It holds a twentieth of that."""
        held = take(100)
        forks = [multiprocessing.Process(target=time.sleep, args=[3600], daemon=True) for _ in range(8)]
        for fork in forks:
            fork.start()
        hold_until(conf()["gate"])
        assert held and all(fork.is_alive() for fork in forks)
        for fork in forks:
            fork.terminate()
            fork.join()

    small_and_busy(), forked()


@dag(schedule=None)
def holder():
    @task
    def hold():
        held = take(conf()["mebibytes"])
        (DATA / f"{conf()['gate']}.pid").write_text(str(os.getpid()))
        hold_until(conf()["gate"])
        return {"held": len(held), "dumpable": ctypes.CDLL(None).prctl(3, 0, 0, 0, 0)}

    hold()


@dag(schedule=None)
def retried_hog():
    @task(
        retries=1,
        retry_delay=timedelta(0),
        on_retry_callback=note("retry"),
        on_failure_callback=note("failure"),
        executor_config={"memory": "100m"},
    )
    def over_its_cap():
        slowly()

    over_its_cap()


@dag(schedule=None)
def declarations():
    @task(executor_config={"memory": "400m"})
    def fits_with_forks_and_page_cache():
        held = take(300)
        with multiprocessing.Pool(6) as pool:
            pool.map(time.sleep, [1] * 6)
        with Path(f"/tmp/mapped-{os.getpid()}").open("w+b") as file:
            Path(file.name).unlink()
            file.truncate(500 * MIB)
            with mmap.mmap(file.fileno(), 0) as mapped:
                mapped[:: mmap.PAGESIZE] = bytes(500 * MIB // mmap.PAGESIZE)
        return len(held)

    fits_with_forks_and_page_cache()
    for name, amount in {"never_fits": "64g", "has_no_unit": 2}.items():
        task(task_id=name, retries=3, executor_config={"memory": amount})(lambda: None)()


@dag(schedule=None)
def crowd():
    @task(retries=1, retry_delay=timedelta(0))
    def hold(number):
        held = take(600)
        time.sleep(4)
        return len(held)

    hold.expand(number=list(range(4)))


@dag(schedule=None)
def large():
    @task(executor_config={"memory": "1g"})
    def hold():
        hold_until(conf()["gate"])

    hold()


hog(), bash_hog(), bystanders(), holder(), retried_hog(), declarations(), crowd(), large()
