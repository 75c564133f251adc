"""Run an exported policy in IR-SIM, and compare it with the same trips in jaxwh.

pip install ir-sim
python examples/drive_in_irsim.py runs/a --trips 200 --picture irsim.png

IR-SIM moves the robot, simulates its lidar and detects its collisions, on a copy of the floor.
onnxruntime runs the policy. jaxwh only moves the traffic, which reacts to IR-SIM's robot.
"""

import argparse
import json
import tempfile
from pathlib import Path

import irsim
import jax
import matplotlib.pyplot as plt
import numpy as np
import onnxruntime

import jaxwh
from jaxwh.envs.warehouse import RobotState, types
from jaxwh.envs.warehouse.world import drive

RAYS = 360  # the policy was trained on 64 beams


def rectangle(half_length, half_width):
    return {"name": "rectangle", "length": 2 * half_length, "width": 2 * half_width}


def world_file(env, params, state, path):
    """Write an IR-SIM world with the floor, robot and traffic of `state`, and return its path."""
    floor, chassis, lidar = env.floors[state.layout], env.chassis, env.scanner
    x, y, half_x, half_y = floor.bounds
    walls = [(x + side * (half_x + 0.1), y, 0.1, half_y) for side in (-1, 1)]
    walls += [(x, y + side * (half_y + 0.1), half_x, 0.1) for side in (-1, 1)]
    blocks = [*walls, *floor.structure.racks, *floor.pallets]
    person = {"name": "circle", "radius": types.PEDESTRIAN_RADIUS}
    truck = rectangle(types.FORKLIFT_HALF_LENGTH, types.FORKLIFT_HALF_WIDTH)
    kinds = [(person, "crimson")] * len(state.pedestrians.x)
    kinds += [(truck, "orange")] * len(state.forklifts.x)
    obstacles = [
        {"shape": shape, "state": pose, "color": colour, "kinematics": {"name": "diff"}}
        for (shape, colour), pose in zip(kinds, traffic_poses(state), strict=True)
    ]
    obstacles += [
        {"shape": rectangle(*b[2:]), "state": [*b[:2], 0], "color": "gray"} for b in blocks
    ]
    turn = (
        params.top_turn_rate if chassis.takes_cmd_vel else 2 * params.top_speed / params.wheel_track
    )
    disc = {"name": "circle", "radius": chassis.radius}
    polygon = {"name": "polygon", "vertices": chassis.outline}
    scanner = {"name": "lidar2d", "number": RAYS, "angle_range": lidar.fov, "alpha": 0.1}
    scanner |= {"range_min": lidar.min_range, "range_max": params.lidar_range}
    robot = {
        "kinematics": {"name": "diff"},
        "shape": disc if chassis.is_disc else polygon,
        "state": [state.robot.x, state.robot.y, state.robot.heading],
        "goal": [*floor.docks[state.dock], 0],
        "goal_threshold": params.dock_radius,
        "vel_min": [-params.reverse_speed, -turn],
        "vel_max": [params.top_speed, turn],
        "acce": drive.accelerations(chassis, params),
        "sensors": [scanner | {"offset": [lidar.x, lidar.y, lidar.yaw]}],
        "color": "royalblue",
        "plot": {"show_trajectory": True, "show_goal": True},
    }
    world = {"step_time": types.DT, "collision_mode": "unobstructed_obstacles"}
    world |= {"width": 2 * half_x, "height": 2 * half_y}
    text = json.dumps({"world": world, "robot": [robot], "obstacle": obstacles}, default=float)
    path.write_text(text, "utf-8")
    return str(path)


def traffic_poses(state):
    kinds = state.pedestrians, state.forklifts
    return np.hstack([[each.x, each.y, each.heading] for each in kinds]).T.tolist()


@jax.jit(static_argnums=0)
def traffic_step(env, params, key, state, robot):
    """Return the state after one step of the traffic, and the goal in the frame of `robot`."""
    state = state.replace(robot=robot)
    cos, sin, distance = env.get_obs(state, params)["goal"]
    moved = env.advance(jax.random.fold_in(key, state.time), state, np.zeros(2, "f"), params)[0]
    return moved, (cos * distance, sin * distance)


def drive_trip(session, env, params, state, key, folder, picture=None):
    """Drive one trip in IR-SIM, and return whether the robot arrives without a collision."""
    file = world_file(env, params, state, folder / "world.yaml")
    sim = irsim.make(file, display=False, headless=not picture, log_level="ERROR")
    robot, held = sim.robot, int(session.get_modelmeta().custom_metadata_map["steps_per_decision"])
    memory = np.zeros((1, session.get_inputs()[-1].shape[1]))
    for step in range(params.max_steps_in_episode):
        pose, velocity = robot.state[:3, 0], robot.velocity[:, 0]
        now = RobotState(*np.float32([*pose, *drive.wheel_speeds(*velocity, params)]))
        state, goal = jax.device_get(traffic_step(env, params, key, state, now))
        if step % held == 0:
            scan = sim.get_lidar_scan()
            angles = np.linspace(scan["angle_min"], scan["angle_max"], RAYS)
            inputs = {"ranges": [scan["ranges"]], "angles": angles, "goal": [goal]}
            inputs |= {"velocity": [velocity], "memory": memory}
            cmd_vel, memory = session.run(None, {k: np.float32(x) for k, x in inputs.items()})
        for obstacle, place in zip(sim.obstacle_list, traffic_poses(state), strict=False):
            obstacle.set_state(place)
        sim.step(cmd_vel[0].astype(float))
        if robot.collision or robot.arrive:
            break
    if picture:
        sim.render()
        plt.savefig(picture, dpi=110, bbox_inches="tight")
    return bool(robot.arrive and not robot.collision)


def main(run, trips, picture=None):
    """Return whether each trip is delivered, in jaxwh and in IR-SIM."""
    run, key = jaxwh.load(run, layouts="test"), jax.random.key(0)
    here = jaxwh.assess(run.env, run.params, run.policy, key, trips).episodes["delivered"]
    starts = jax.device_get(jaxwh.VectorEnv(run.env, trips).reset(key, run.params)[1].env_state)
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "policy.onnx")
        # Leave out the protective stop, since the trips in jaxwh were driven without it.
        jaxwh.export_onnx(run, model, ros=True, protective_stop=False)
        session, there = onnxruntime.InferenceSession(model), []
        for trip, own_key in enumerate(jax.random.split(key, trips)):
            state = jax.tree.map(lambda x, trip=trip: x[trip], starts)
            shown = None if trip else picture
            there.append(
                drive_trip(session, run.env, run.params, state, own_key, Path(scratch), shown)
            )
    return here, np.array(there)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--trips", type=int, default=200)
    parser.add_argument("--picture", help="a .png of the first trip")
    here, there = main(**vars(parser.parse_args()))
    print(f"Of {len(here)} trips, jaxwh delivers {here.mean():.1%} and IR-SIM {there.mean():.1%}")
