"""Write a run's policy as an ONNX file, after checking that onnxruntime agrees with JAX on it."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxwh
from jaxwh.batch.recording import first_episodes
from jaxwh.batch.runner import Transition
from jaxwh.core.agents import agent_shape, observation_shapes
from jaxwh.core.errors import ExportFailed, InputError
from jaxwh.core.extras import require_extra
from jaxwh.core.files import check_output, write_whole
from jaxwh.core.foreign import as_environment
from jaxwh.core.policy import PortablePolicy, find_portable
from jaxwh.envs.warehouse import safety
from jaxwh.envs.warehouse.sensors.scans import visible_angles
from jaxwh.envs.warehouse.task import DeliveryTask
from jaxwh.envs.warehouse.world import drive
from jaxwh.export.forms import MEMORY, NEXT_MEMORY, Form, plain_form
from jaxwh.export.ros import check_ros_inputs, ros_form, shape_metadata
from jaxwh.runs.run import Baseline, OwnPolicy, Run, load
from jaxwh.wrappers import WithState, Wrapper
from jaxwh.wrappers.action_repeat import split_action_repeat

TOLERANCE = 1e-4  # the error allowed in an action: absolute up to a magnitude of 1, then relative
_EPISODES, _MOST_DECISIONS = 4, 1000
# The fraction of decisions that may differ if the policy makes discrete choices, since rounding can
# break a near tie either way.
_TIES = 0.01


def export_onnx(
    run: Run | str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    ros: bool = False,
    protective_stop: bool | None = None,
) -> dict[str, Any]:
    """Export a run's policy as an ONNX model, as `jaxwh export` does.

    The model holds the whole policy, and each call of it computes one action.

    Args:
        run: an open run, a result of `Run.from_policy`, or a name that `load` takes.
        path: the file to write, whose name ends in `.onnx`.
        ros: whether the model takes a LaserScan, a goal and a velocity, and returns a `cmd_vel`.
        protective_stop: whether the model includes the protective stop. By default a model for
            ROS does, and a plain one does not.

    Returns:
        The model's inputs, outputs, control period and size, and how closely it agreed with JAX.

    Raises:
        InputError: if the policy cannot be exported, or the stop cannot be built for its robot.
        ExportFailed: if onnxruntime cannot run the model, or disagrees with JAX. Nothing is then
            written.
    """
    require_extra("export", "exporting a policy")
    import onnx
    import onnxruntime

    from jaxwh.export.converting import convert

    if not isinstance(run, Run | str | os.PathLike):
        raise InputError(
            f"expected a run or its name, not a {type(run).__name__}; for a policy of your own, "
            "give jaxwh.Run.from_policy(env, params, policy)"
        )
    path, run = Path(path), run if isinstance(run, Run) else load(run)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"a policy is exported as .onnx, but {path} does not have that extension")
    check_output(path)
    if _shows_state(run.env):
        raise InputError(f"{run.path} reads the simulator's state, which no robot has")
    if isinstance(run, OwnPolicy) and run.controls_all_agents:
        raise InputError(
            f"{run.path} controls all the agents at once, and an exported model controls one; make "
            "it from jaxwh.shared_policy(env, policy)"
        )
    env, params = as_environment(run.env), run.params
    policy, held = split_action_repeat(run.policy)
    period = held * float(env.step_seconds(params) or 1)
    protective_stop = ros if protective_stop is None else protective_stop
    drawn = {} if isinstance(run, Baseline) else run.config.aids.randomize
    if isinstance(policy, PortablePolicy):
        drawn = {"lidar_visible_angle": (policy.least_view, math.tau)}
    if ros:
        check_ros_inputs(env, params)
        field = _protective_field(env, params, period, policy) if protective_stop else None
        form = ros_form(policy, env, params, drawn, field)
    else:
        if protective_stop:
            policy = safety.stop_one_robot(env, params, policy, period=period)
        form = plain_form(policy, observation_shapes(env))

    metadata = _metadata(run, env, period, held * env.steps_per_action)
    metadata |= {"form": "ros" if ros else "plain", "protective_stop": str(protective_stop).lower()}
    if ros:
        metadata["least_fov"] = str(min(visible_angles(params, drawn)[0], env.scanner.fov))
    model = convert(form.decide, form.inputs).model(metadata, jaxwh.__version__)
    with _failing_as("onnxruntime cannot load the exported model"):
        onnx.checker.check_model(model)
        content = model.SerializeToString()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # otherwise it also prints each error that it raises
        options.intra_op_num_threads = 1  # idle threads spin, which slows JAX's side of the check
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    is_plain_network = not isinstance(run, Baseline | OwnPolicy) and find_portable(policy) is None
    chooses = protective_stop or not is_plain_network
    seen = _observations(run, held)
    if protective_stop:  # a good policy seldom triggers it, so also check with shorter ranges
        crowded = seen | {"lidar": seen["lidar"] / 5}
        seen = jax.tree.map(lambda *parts: np.concatenate(parts), seen, crowded)
    agreement = _check(session, form, seen, chooses)
    write_whole(path, content)
    ports = {"inputs": session.get_inputs(), "outputs": session.get_outputs()}
    described = {
        k: ", ".join(f"{x.name} {x.shape}".replace("'", "") for x in each)
        for k, each in ports.items()
    }
    timing = {name: float(metadata[name]) for name in ("period", "lookahead") if name in metadata}
    return described | timing | {"bytes": len(content)} | agreement


def _shows_state(env: Any) -> bool:
    return isinstance(env, WithState) or (isinstance(env, Wrapper) and _shows_state(env.env))


def _protective_field(env: Any, params: Any, period: float, policy: Any) -> safety.ProtectiveField:
    try:
        slow_down = safety.needs_slowing(policy)
        return safety.ProtectiveField.of(env, params, period=period, slow_down=slow_down)
    except InputError as error:
        raise InputError(
            f"{error}; to export without one, give --no-protective-stop (protective_stop=False)"
        ) from None


@contextlib.contextmanager
def _failing_as(problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the errors of onnx and onnxruntime share no narrower base class
        cause = " ".join(str(error).split())
        raise ExportFailed(f"{problem}, so nothing was written. It reports: {cause}") from error


def _metadata(run: Run, env: Any, period: float, steps: int) -> dict[str, str]:
    facts: dict[str, Any] = {"env": run.config.env_id, "weights_sha256": run.weights_sha256}
    facts |= {"period": round(period, 9), "steps_per_decision": steps}
    if isinstance(bare := env.unwrapped, DeliveryTask):
        lidar = bare.scanner
        facts |= {"lookahead": float(bare.waypoint), "dock_radius": run.params.dock_radius}
        facts |= {"robot": bare.robot_model, "lidar_range": run.params.lidar_range}
        facts |= {f"lidar_{name}": getattr(lidar, name) for name in ("fov", "x", "y", "yaw")}
        # A controller needs these to stop the robot at its goal, and turn it to the goal's heading.
        chassis, params = bare.chassis, run.params
        spinning = drive.velocity(-params.top_speed, params.top_speed, params)[1]
        facts |= shape_metadata(chassis, lidar)
        facts["top_turn_rate"] = params.top_turn_rate if chassis.takes_cmd_vel else spinning
        facts["acceleration"], facts["turn_acceleration"] = drive.accelerations(chassis, params)
    return {name: str(x) for name, x in facts.items()}


def _observations(run: Run, held: int) -> Any:
    """Roll out the run's policy, and return its observations [decisions, episodes, ...].

    A shorter episode is padded by repeating its last observation.
    """
    key, limit = jax.random.key(0), _MOST_DECISIONS * held
    rows, lengths, _ = first_episodes(
        run.env, run.params, run.policy, key, range(_EPISODES), _seen, limit
    )
    steps = np.minimum(np.arange(0, lengths.max(), held)[:, None], lengths - 1)
    rows = jax.tree.map(lambda x: x[:, 0], rows) if agent_shape(run.env) else rows
    return jax.tree.map(lambda x: x[steps + lengths.cumsum() - lengths], rows)


def _seen(step: Transition) -> tuple[Any, None]:
    return step.obs, None


def _check(session: Any, form: Form, observations: Any, chooses: bool) -> dict[str, Any]:
    """Compare onnxruntime with JAX over whole episodes, each carrying its own recurrent state."""
    decide, names = jax.jit(form.decide), [each.name for each in session.get_outputs()]
    steps = len(jax.tree.leaves(observations)[0])
    examples = [
        form.examples(jax.tree.map(lambda x, t=t: x[t], observations)) for t in range(steps)
    ]
    errors = []
    for series in zip(*examples, strict=True):
        ours = theirs = np.zeros((_EPISODES, form.inputs[MEMORY].shape[1]), np.float32)
        for inputs in series:
            with jax.default_matmul_precision("highest"):
                wanted = jax.device_get(decide(inputs | {MEMORY: ours}))
            with _failing_as("onnxruntime cannot run the exported model"):
                got = dict(zip(names, session.run(names, inputs | {MEMORY: theirs}), strict=True))
            ours, theirs = wanted.pop(NEXT_MEMORY), got.pop(NEXT_MEMORY)
            chooses |= any(x.dtype.kind != "f" for x in wanted.values())
            gaps = [
                abs(got[k].astype(float) - x) / np.maximum(abs(x), 1) for k, x in wanted.items()
            ]
            errors.append(np.hstack([gap.reshape(_EPISODES, -1) for gap in gaps]).max(1))
            if not (errors[-1] <= TOLERANCE).all():  # resynchronise, to count a mismatch only once
                theirs = ours
    agree = np.array(errors) <= TOLERANCE
    if (differing := int(np.count_nonzero(~agree))) > _TIES * chooses * agree.size:
        raise ExportFailed(
            f"in onnxruntime the policy differs from JAX's on {differing:,} of {agree.size:,} "
            f"decisions, by up to {np.max(errors):.2g}; nothing was written"
        )
    largest = float(np.array(errors)[agree].max())
    return {"decisions_checked": agree.size, "tipped_ties": differing, "largest_error": largest}
