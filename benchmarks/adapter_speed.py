"""CartPole through Gymnasium's interface against Gymnasium's own, each stepped from Python."""

import gymnasium
import machine
import numpy as np

from jaxwh.runs import timing

NUM_ENVS = 4096
ACTIONS = np.random.default_rng(0).integers(2, size=(100, NUM_ENVS))


def vector(env_id, **arguments):
    envs = gymnasium.make_vec(env_id, NUM_ENVS, "vector_entry_point", **arguments)
    envs.reset(seed=0)

    def run(_):
        for row in ACTIONS:
            envs.step(row)

    return timing.Job(run, None, (), ACTIONS.size, jit=False)


def single(env_id):
    env = gymnasium.make(env_id)
    env.reset(seed=0)

    def run(_):
        for action in ACTIONS[:, 0]:
            if any(env.step(action)[2:4]):
                env.reset()

    return timing.Job(run, None, (), len(ACTIONS), jit=False)


def compare(jobs):
    """Print each job's rate, and its ratio to that of the first job."""
    results = timing.measure(jobs, rounds=7)
    rates = {name: result.steps_per_second for name, result in results.items()}
    peer = rates[next(iter(jobs))]
    for name, rate in rates.items():
        print(f"  {name:30}{rate:14,.0f} steps/s {rate / peer:6.2f} times Gymnasium", flush=True)


def main():
    print(machine.describe())
    print(f"make_vec, {NUM_ENVS} environments")
    compare(
        {
            "Gymnasium, NumPy": vector("CartPole-v1"),
            "jaxwh, next-step": vector("jaxwh/CartPole-v1"),
            "jaxwh, same-step": vector("jaxwh/CartPole-v1", autoreset_mode="SameStep"),
        }
    )
    print("make, one environment")
    compare({"Gymnasium": single("CartPole-v1"), "jaxwh": single("jaxwh/CartPole-v1")})


if __name__ == "__main__":
    main()
