"""A map against JaxNav, and against ten of itself. Needs `pip install '.[benchmarks]'`.

python benchmarks/map_speed.py warehouse.yaml
"""

import dataclasses
import resource
import sys
import time

import jax
import machine
import numpy as np

import jaxwh

NUM_ENVS, CAMERA_NUM_ENVS = 4096, 1024


def tenfold(plan):
    """Five copies by two, with a passage cut through each row and each column of them."""
    from jaxwh.envs.warehouse.floors.maps.plan import FREE  # which starts JAX

    rows, columns = plan.cells.shape
    cells, half = np.tile(plan.cells, (2, 5)), round(1.5 / (plan.resolution or 1.0))
    for row in range(rows // 2, 2 * rows, rows):
        cells[row - half : row + half] = FREE
    for column in range(columns // 2, 5 * columns, columns):
        cells[:, column - half : column + half] = FREE
    return dataclasses.replace(plan, cells=cells, grey=None, name="tenfold")


def loaded(source, **settings):
    started = time.perf_counter()
    env, params = jaxwh.make("WarehouseLidar-v0", map=source, **settings)
    made = time.perf_counter()
    env.reset(jax.random.key(0), params)[0]["lidar"].block_until_ready()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kilobytes
    print(
        f"{env.map}: {env.floor.area:,.0f} square metres, made in {made - started:.1f} s, first "
        f"reset after {time.perf_counter() - started:.1f} s, peak {peak:.2f} GB"
    )
    return env, params


def main(path):
    machine.use_every_core()
    import peers  # which starts JAX

    from jaxwh.runs import timing

    print(machine.describe())
    env, params = loaded(path, waypoint=1.2)
    large, _ = loaded(tenfold(env.map), waypoint=1.2, **env.usual_traffic)
    camera, devices = jaxwh.make("Warehouse-v0", map=env.map), machine.spreads()[-1]
    ours = {
        "lidar": timing.stepping(env, params, NUM_ENVS, devices=devices),
        "lidar, one device": timing.stepping(env, params, NUM_ENVS),
        "lidar, ten times the area": timing.stepping(large, params, NUM_ENVS, devices=devices),
        "camera": timing.stepping(*camera, CAMERA_NUM_ENVS, devices=devices, steps=25),
    }
    theirs = {
        f"JaxNav, {count} environments": peers.jaxnav(count) for count in peers.JAXNAV_NUM_ENVS
    }
    results = timing.measure(ours | theirs, rounds=7)
    best = max(results[name].steps_per_second for name in theirs)
    for name, (rate, seconds, _) in results.items():
        print(f"{name:28}{rate:9,.0f} steps/s {rate / best:6.1f} x   compiled in {seconds:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
