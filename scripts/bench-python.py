#!/usr/bin/env python3
"""Times the Python package. `calls` runs on one rank, and `stencil` on several."""

import argparse
import importlib
import os
import time
import timeit
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

import weir

REPEATS = 7


def time_calls(xp: Any) -> None:
    """These calls move nothing. Their time includes the C call's, so it bounds what Python adds."""
    comm = weir.Comm(MPI.COMM_SELF)
    a, b = xp.zeros(4), xp.zeros(4)
    names = {"comm": comm, "a": a, "b": b, "null": weir.PROC_NULL}
    names["plan"] = comm.halo(a, ranks=[1])
    for call in (
        "comm.send(a, null)",
        "comm.recv(a, null)",
        "comm.isend(a, null).wait()",
        "comm.allreduce(a, b, op='sum')",
        "plan.run()",
    ):
        seconds = min(timeit.repeat(call, globals=names, number=500, repeat=500)) / 500
        print(f"{call:32} {seconds * 1e6:6.2f} us")


def time_stencil(xp: Any, cells: int, steps: int) -> None:
    """A Jacobi step on a periodic grid that is cut into strips. On a GPU it is one kernel."""
    world = MPI.COMM_WORLD
    up, down = (world.rank - 1) % world.size, (world.rank + 1) % world.size
    is_gpu = xp.__name__ == "cupy"
    stream = xp.cuda.Stream(non_blocking=True).use() if is_gpu else None
    synchronize = stream.synchronize if stream else lambda: None
    comm = weir.Comm(world)
    fields = [xp.zeros((cells + 2, cells + 2)) for _ in range(2)]
    halos = [comm.halo(u, ghosts=[1, 0], ranks=[world.size, 1], periodic=True) for u in fields]
    sources = [(u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:]) for u in fields]
    targets = [u[1:-1, 1:-1] for u in reversed(fields)]
    rows = [(u[0], u[1], u[-2], u[-1]) for u in fields]

    def average_on_host(n: Any, s: Any, w: Any, e: Any, out: Any) -> None:
        out[...] = (n + s + w + e) / 4

    average = average_on_host
    if is_gpu:
        average = xp.ElementwiseKernel("T n, T s, T w, T e", "T out", "out = (n + s + w + e) / 4")

    def with_mpi4py() -> None:
        for (top, first, last, bottom), source, target in zip(rows, sources, targets, strict=True):
            synchronize()
            receives = [world.Irecv(top, up, 0), world.Irecv(bottom, down, 1)]
            MPI.Request.Waitall([*receives, world.Isend(last, down, 0), world.Isend(first, up, 1)])
            average(*source, target)

    def with_weir() -> None:
        for halo, source, target in zip(halos, sources, targets, strict=True):
            halo.run()
            average(*source, target)

    ways: dict[str, Callable[[], None]] = {"mpi4py": with_mpi4py, "Weir": with_weir}
    if stream:
        with_weir()
        stream.begin_capture()
        with_weir()
        ways["Weir in a graph"] = stream.end_capture().launch
    sums = set()
    for name, two_steps in ways.items():
        times = []
        for _ in range(REPEATS):
            fields[0][...], fields[1][...] = world.rank, 0
            synchronize()
            world.Barrier()
            began = time.perf_counter()
            for _ in range(steps // 2):
                two_steps()
            synchronize()
            times.append(world.allreduce(time.perf_counter() - began, MPI.MAX))
        sums.add(float(targets[1].sum()))
        if world.rank == 0:
            print(f"{name:16} {min(times) / (steps // 2 * 2) * 1e6:8.1f} us a step")
    if len(sums) > 1:
        raise SystemExit(f"the ways give different fields, with sums {sums}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=["calls", "stencil"])
    parser.add_argument("library", choices=["numpy", "cupy", "torch"], nargs="?", default="numpy")
    parser.add_argument("--cells", type=int, default=256, help="along each axis of a rank's strip")
    options = parser.parse_args()
    if (options.test, options.library) == ("stencil", "torch"):
        parser.error("the stencil is for numpy or cupy")
    xp = importlib.import_module(options.library)
    if options.library == "cupy":
        xp.cuda.Device(int(os.environ.get("WEIR_GPU", "0"))).use()
    elif options.library == "torch" and xp.cuda.is_available():
        xp.set_default_device("cuda")
    if options.test == "calls":
        time_calls(xp)
    else:
        time_stencil(xp, options.cells, steps=1000)


if __name__ == "__main__":
    main()
