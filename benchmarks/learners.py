"""SAC, DQN and PQN beside rejax's, and PPO on a Python environment beside Stable-Baselines3's.

Each side has the same network, batch, buffer and number of gradient steps, and neither evaluates.
"""

import contextlib

import gymnax
import jax
import peers
from five_values import FiveValues

import jaxwh
from jaxwh.config.resolve import resolve
from jaxwh.learners.host_loop import HostLoop, first_state
from jaxwh.runs import timing

_PLAIN = {"normalize_observations": False, "learning_rate_decay": 0.0}
# rejax's own buffer and minibatch. Its DQN and PQN have no network but 64-64.
_REPLAY = {"num_envs": 16, "buffer_size": 131_072, "minibatch_size": 256, "gradient_steps": 1}
CONFIGS = {
    "SAC": ("Pendulum-v1", jaxwh.SACConfig(**_REPLAY, **_PLAIN)),
    "DQN": ("CartPole-v1", jaxwh.DQNConfig(**_REPLAY, **_PLAIN, n_steps=1)),
    "PQN": (
        "CartPole-v1",
        jaxwh.PQNConfig(num_envs=1024, num_epochs=4, num_minibatches=4, **_PLAIN),
    ),
}
ON_THE_HOST = "LunarLander-v3"


def in_rejax(name):
    import rejax

    env_id, config = CONFIGS[name]
    shared = {x: getattr(config, x) for x in ("num_envs", "learning_rate", "max_grad_norm")}
    if name == "PQN":
        shared |= {x: getattr(config, x) for x in ("num_steps", "num_epochs", "num_minibatches")}
    else:
        shared |= {"buffer_size": config.buffer_size, "batch_size": config.minibatch_size}
        shared |= {"fill_buffer": 0, "num_epochs": config.gradient_steps}
        shared |= {"agent_kwargs": {"activation": config.activation}}
    env, params = gymnax.make(env_id)
    theirs = getattr(rejax, name).create(env=FiveValues(env), env_params=params, **shared)
    state = jax.jit(theirs.train_iteration)(theirs.init_state(jax.random.key(0)))

    def update(state):
        count = config.rollouts_per_update
        return jax.lax.fori_loop(0, count, lambda _, x: theirs.train_iteration(x), state)

    return timing.Job(update, state, (), config.batch_size * config.rollouts_per_update)


def jobs(name):
    env_id, config = CONFIGS[name]
    env, params = jaxwh.make(env_id)
    ours = {"jaxwh": timing.training(getattr(jaxwh, name)(env, config), params)}
    return ours | ({} if "rejax" in peers.absent() else {"rejax": in_rejax(name)})


def in_stable_baselines3(config):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    model = PPO(
        "MlpPolicy",
        make_vec_env(ON_THE_HOST, config.num_envs, seed=0),
        n_steps=config.num_steps,
        n_epochs=config.num_epochs,
        batch_size=config.batch_size // config.num_minibatches,
        policy_kwargs={"net_arch": list(config.hidden_sizes)},
        device="cpu",
        seed=0,
    )

    def update(_):
        model.learn(config.batch_size, reset_num_timesteps=False)

    return timing.Job(update, None, (), config.batch_size, jit=False)


@contextlib.contextmanager
def host_jobs():
    learner, params = resolve(f"gymnasium:{ON_THE_HOST}").trainer()
    state = first_state(learner, jax.random.key(0))
    with HostLoop(learner, params, state) as loop:
        ours = timing.Job(lambda x: loop.update(x)[0], state, (), learner.steps_per_update, False)
        theirs = (
            {}
            if "Stable-Baselines3" in peers.absent()
            else {"Stable-Baselines3": in_stable_baselines3(learner.config)}
        )
        yield {"jaxwh": ours} | theirs


def rows(quick):
    def row(work, jobs):
        rates = timing.measure(jobs, 3 if quick else 9)
        return {"work": work, "rates": {k: x.steps_per_second for k, x in rates.items()}}

    for name, (env_id, _) in CONFIGS.items():
        yield row(f"{name} on `{env_id}`", jobs(name))
    if "Box2D" not in peers.absent():
        with host_jobs() as both:
            yield row(f"PPO on `gymnasium:{ON_THE_HOST}`", both)
