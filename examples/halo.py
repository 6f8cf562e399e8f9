"""Heat spreads over a periodic grid, of which each rank has a block with a layer of ghost cells.

Usage: mpiexec -n 2 python halo.py [numpy|cupy|torch]
"""

import importlib
import math
import os
import sys

from mpi4py import MPI

import weir

CELLS, STEPS = 32, 100

library = sys.argv[1] if len(sys.argv) > 1 else "numpy"
xp = importlib.import_module(library)
gpu = int(os.environ.get("WEIR_GPU", "0"))  # weir-run sets it
if library == "cupy":
    xp.cuda.Device(gpu).use()
elif library == "torch" and xp.cuda.is_available():
    xp.cuda.set_device(gpu)
    xp.set_default_device("cuda")

grid = MPI.COMM_WORLD.Create_cart(MPI.Compute_dims(MPI.COMM_WORLD.size, 2), periods=[True, True])
with weir.Comm(grid) as comm:
    # One wave spans each axis. Such a field keeps its shape, and fades by a known factor.
    cells = xp.arange(CELLS, dtype=xp.float64)
    ky, kx = (2 * math.pi / (CELLS * ranks) for ranks in grid.dims)
    y, x = (cells + CELLS * place for place in grid.coords)
    wave = xp.cos(ky * y)[:, None] * xp.cos(kx * x)[None, :]
    u = xp.zeros((CELLS + 2, CELLS + 2), dtype=xp.float64)
    u[1:-1, 1:-1] = wave

    # On a GPU, the exchange goes on the library's current stream, and the loop never waits.
    halo = comm.halo(u, ghosts=1)
    for _ in range(STEPS):
        halo.run()
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4

    fading = ((math.cos(ky) + math.cos(kx)) / 2) ** STEPS
    error = abs(u[1:-1, 1:-1] - fading * wave).max().reshape(1)
    comm.allreduce(error, op="max")
    largest = float(error[0])

if comm.rank == 0:
    print(f"{library} on {comm.size} ranks: the largest error is {largest:.1e}")
sys.exit(not largest < 1e-12)
