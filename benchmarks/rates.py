"""Steps per second of environments and of PPO. Each function yields rows of results.

PPO on CartPole has 1,024 environments, 32 steps, 4 epochs, 4 minibatches and separate 64-64 tanh
networks on both sides. The warehouses use their presets. A fleet has 4,096 robots in all.
"""

import jax
import learners
import machine
import numpy as np
import peers

import jaxwh
from jaxwh.config.resolve import resolve
from jaxwh.runs import timing

NUM_ENVS, CAMERA_NUM_ENVS = 4096, 1024
CLASSIC = "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1", "Acrobot-v1"
# gymnax has none of these, so each is compared with gymnax's most similar task.
ALIKE = {
    "GridWorld-v0": "FourRooms-misc",
    "Maze-v0": "FourRooms-misc",
    "Bandit-v0": "BernoulliBandit-misc",
}
IN_GYMNASIUM = "CartPole-v1", "Taxi-v4"
# With no normaliser and a steady learning rate, as in rejax.
PLAIN = {"normalize_observations": False, "normalize_rewards": False, "learning_rate_decay": 0.0}
SHARED_CONFIG = jaxwh.PPOConfig(total_steps=2**19, **PLAIN)


def _best(results, *start):
    """Return the fastest result whose key begins with `start`, and the rest of that key."""
    found = [(x, key[len(start) :]) for key, x in results.items() if key[: len(start)] == start]
    return max(found, default=(None, None), key=lambda pair: pair[0].steps_per_second)


def _ours(name, build):
    return {(name, len(devices or [0])): build(devices) for devices in machine.spreads()}


def _row(name, jobs, results, count):
    """Compare jaxwh with the fastest other library, on one device and on all devices."""
    job = jobs[name, 1]
    row = {"work": name, "num_envs": count, **results[name, 1]._asdict()}
    if (spread := (name, jax.device_count())) in results and jax.device_count() > 1:
        row["all_devices"] = results[spread].steps_per_second
    row["peers"] = {key[1]: _best(results, *key[:2])[0][0] for key in results if key[0] == "peer"}
    row["operations"] = machine.operations(job)
    # A step must at least read and write what the loop carries.
    carried = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(job.carry))
    row["bytes"] = 2 * carried / count
    for kind in ("peer", "peer_on_all_devices", f"{name} final"):
        if (found := _best(results, kind))[0]:
            row[kind.removeprefix(f"{name} ")] = {"name": found[1][0], **found[0]._asdict()}
    return row


def small_envs(quick):
    ids = CLASSIC if quick else (*CLASSIC, *ALIKE, "Taxi-v4", "NonLinear-v0")
    work = [(env_id, NUM_ENVS) for env_id in ids]
    if jax.device_count() > 1:  # also time NUM_ENVS environments on each device
        work.insert(1, ("CartPole-v1", NUM_ENVS * jax.device_count()))
    for env_id, count in work:
        made = jaxwh.make(env_id)
        jobs = _ours(env_id, lambda devices, a=(*made, count): timing.stepping(*a, False, devices))
        actions, theirs = jobs[env_id, 1].args[0], ALIKE.get(env_id, env_id)
        jobs[f"{env_id} final", ""] = timing.stepping(*made, count, True)
        if env_id in (*CLASSIC, *ALIKE):
            name = "gymnax" if theirs == env_id else f"gymnax's {theirs}"
            for kind, devices in zip(
                ("peer", "peer_on_all_devices"), machine.spreads(), strict=False
            ):
                jobs[kind, name] = peers.in_gymnax(theirs, actions, devices)
        for kind, devices in zip(("peer", "peer_on_all_devices"), machine.spreads(), strict=False):
            threads = len(devices or [0])
            if env_id == "CartPole-v1" and "a C compiler" not in peers.absent():
                jobs[kind, "a C loop"] = peers.in_c(actions, threads)
            if env_id == "CartPole-v1" and "EnvPool" not in peers.absent():
                jobs[kind, "EnvPool"] = peers.in_envpool(env_id, actions, threads)
        if env_id in IN_GYMNASIUM:
            jobs["peer", "Gymnasium"] = peers.in_gymnasium(env_id, actions)
        results = timing.measure(jobs, 3 if quick or env_id not in CLASSIC else 5)
        yield _row(env_id, jobs, results, count)


def warehouses(quick):
    counts, jobs = {"WarehouseLidar-v0": NUM_ENVS, "Warehouse-v0": CAMERA_NUM_ENVS}, {}
    if jax.default_backend() != "cpu":
        counts = {env_id: 16 * count for env_id, count in counts.items()}
    for env_id, count in counts.items():
        made = jaxwh.make(env_id)
        jobs |= _ours(env_id, lambda devices, a=(*made, count): timing.stepping(*a, False, devices))
        if not quick:
            jobs[f"{env_id} final", ""] = timing.stepping(*made, count, True)
    if "JaxNav" not in peers.absent():
        jobs |= {("peer", "JaxNav", n): peers.jaxnav(n) for n in peers.JAXNAV_NUM_ENVS}
        for devices in machine.spreads()[1:]:
            for count in peers.JAXNAV_NUM_ENVS:
                jobs["peer_on_all_devices", "JaxNav", count] = peers.jaxnav(count, devices)
    if "IR-SIM" not in peers.absent():
        floor = jaxwh.make("WarehouseLidar-v0", layouts="fixed")[0].floor
        jobs["peer", "IR-SIM"] = peers.ir_sim(floor, jobs["WarehouseLidar-v0", 1].args[0])
    results = timing.measure(jobs, 3 if quick else 5)
    for env_id, count in counts.items():
        yield _row(env_id, jobs, results, count)


def fleets(quick):
    """Measure robot-steps per second, with the same total of robots for each fleet size."""
    robots = NUM_ENVS * (1 if jax.default_backend() == "cpu" else 16)
    jobs = {
        f"{size} robots": timing.stepping(
            *jaxwh.make("WarehouseFleet-v0", num_robots=size), robots // size
        )
        for size in ((8,) if quick else (8, 64))
    }
    if "JaxNav" not in peers.absent():
        jobs |= {("JaxNav", n): peers.jaxnav(n // 8, robots=8) for n in peers.JAXNAV_NUM_ENVS}
    results = timing.measure(jobs, 3 if quick else 5)
    theirs = _best(results, "JaxNav")[0]
    for name in (name for name in jobs if isinstance(name, str)):
        rates = {"jaxwh": results[name].steps_per_second}
        rates |= {"JaxNav with 8": theirs.steps_per_second} if theirs else {}
        yield {"work": f"`WarehouseFleet-v0` with {name}", "rates": rates}


def other_learners(quick):
    return learners.rows(quick)


def scaling(quick):
    """Measure each batch size on one device, except those that do not fit in memory."""
    sizes = (1, 4096, 40_960, 2**20) if quick else (1, 64, 4096, 40_960, 2**20)
    for env_id in ("CartPole-v1", "WarehouseLidar-v0"):
        made, jobs = jaxwh.make(env_id), {}
        for count in sizes:
            # Each call takes about a second. Sizes whose memory is compared have equal steps.
            steps = 100 if env_id in CLASSIC or count < 4096 else 10 if count < 2**20 else 1
            steps = 100 if jax.default_backend() != "cpu" else steps
            try:
                jobs["jaxwh", count] = timing.stepping(*made, count, steps=steps)
            except jax.errors.JaxRuntimeError:
                continue
            if env_id in CLASSIC:
                jobs["gymnax", count] = peers.in_gymnax(env_id, jobs["jaxwh", count].args[0])
        for (library, count), result in timing.measure(jobs, 3).items():
            yield {"work": env_id, "library": library, "num_envs": count, **result._asdict()}


def ppo(quick):
    env, params = jaxwh.make("CartPole-v1")
    name, config = "CartPole-v1", SHARED_CONFIG
    jobs = _ours(name, lambda devices: timing.training(jaxwh.PPO(env, config, devices), params))
    if "rejax" not in peers.absent():
        jobs["peer", "rejax"] = peers.rejax_training(config)
    row = _row(name, jobs, timing.measure(jobs, 3 if quick else 9), config.num_envs)
    row["bytes"] /= config.num_steps
    yield row if quick or "peer" not in row else row | _learning(env, params)

    for name in ("WarehouseLidar-v0",) if quick else ("WarehouseLidar-v0", "Warehouse-v0"):
        preset = resolve(name)
        jobs = _ours(name, lambda devices, x=preset: timing.training(*x.trainer(devices)))
        trainer, count = preset.trainer()[0], preset.learner.num_envs
        row = _row(name, jobs, timing.measure(jobs, 3), count)
        yield row | {"bytes": row["bytes"] * count / trainer.steps_per_update}


def _learning(env, params):
    """Score each seed after equal training. Actions are sampled, as rejax has no greedy policy."""
    ours, theirs = jaxwh.PPO(env, SHARED_CONFIG), peers.rejax_like(SHARED_CONFIG)
    our_train, their_train = jax.jit(ours.train), jax.jit(theirs.train)

    @jax.jit
    def their_score(state, key):
        act = theirs.make_act(state)
        return jaxwh.evaluate(env, params, lambda k, obs: act(obs, k), key, 256)["mean_return"]

    returns = {"jaxwh": [], "rejax": []}
    for key in jax.random.split(jax.random.key(0), 5):
        policy = jax.device_get(ours.policy(our_train(key, params)[0], deterministic=False))
        returns["jaxwh"].append(jaxwh.evaluate(env, params, policy, key, 256)["mean_return"])
        returns["rejax"].append(their_score(their_train(key)[0], key))
    return {"returns": {name: np.array(each).tolist() for name, each in returns.items()}}
