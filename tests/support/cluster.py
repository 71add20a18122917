"""A Dask scheduler and its workers, on loopback."""

import os
import subprocess
import sys
from contextlib import contextmanager

from support.processes import free_port


@contextmanager
def cluster(size):
    """Each worker has a WORKER_KEY that ends in its place in the list."""
    from distributed import Client

    port = free_port()
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", str(port)]]
    commands += [["worker", address, "--no-nanny", "--nthreads", "2"]] * size
    started = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *words, *local],
            env=os.environ | {"WORKER_KEY": f"dummy-key-of-worker-{place}"},
            stderr=subprocess.DEVNULL,
        )
        for place, words in enumerate(commands, -1)
    ]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(size, timeout=120)
        yield address, started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()
