"""Several maps in one program give what each gives alone, and floors are drawn by weight."""

import shutil
import warnings

import floor_plan
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from floor_plan import PERSON, points
from map_samples import save_map
from toys import always

import jaxwh
from jaxwh.config.parse import read_file
from jaxwh.core.errors import InputError
from jaxwh.envs.warehouse.floors.maps import plan_set
from jaxwh.envs.warehouse.geometry import Disc

KEY = jax.random.key(0)
ROOM = "......\n..#...\n......\n"
HALL = "\n".join(["." * 20] * 3 + ["...######..######..."] * 2 + ["." * 20] * 3)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """With cells of three sizes. One is turned, and one has no room for a forklift."""
    folder = tmp_path_factory.mktemp("maps")
    shades = np.pad(np.full((90, 150), 254), 2)
    shades[40:44, 30:120] = shades[15, 100] = 0
    save_map(folder / "b turned", shades, 0.08, (-3, 20, 0.6))
    (folder / "a hall.txt").write_text(HALL)
    save_map(folder / "c corridor", np.pad(np.full((30, 300), 254), 2), 0.05)
    return [folder / name for name in ("a hall.txt", "b turned.yaml", "c corridor.yaml")]


def make(maps, **settings):
    with warnings.catch_warnings(action="ignore"):  # of the yaw
        return jaxwh.make("WarehouseLidar-v0", map=maps, waypoint=1.2, num_beams=16, **settings)


@pytest.fixture(scope="module")
def together(files):
    return make(files)


@pytest.fixture(scope="module")
def parked(together):
    steps = jaxwh.rollout(*together, always([0.0, 0.0]), KEY, 48, 400, keep_state=True)
    assert not steps.terminated.any()
    return jax.device_get(steps.state)


@pytest.mark.parametrize("number", range(3))
def test_each_has_the_rays_contact_routes_and_trips_that_it_has_alone(files, together, number):
    (env, params), alone = together, make(files[number])[0].floors
    x, y, half_x, half_y = alone[0].bounds
    u, v, draw = np.random.default_rng(0).uniform(-1, 1, (3, 500)).astype("f")

    @jax.jit(static_argnums=0)
    def ask(floors, layout):
        def one(x, y, draw):
            floor, ray = (
                floors.at(layout),
                jaxwh.envs.warehouse.Ray(x, y, jnp.cos(9 * draw), jnp.sin(9 * draw)),
            )
            start, dock = floor.trip(abs(draw), params)
            routes = floor.routes.distance(dock, x, y), *floor.waypoint(dock, x, y, 1.2)
            wall, rack = floor.structure.touches(Disc(x, y, 0.3))
            metres = jnp.where(wall | rack, 0, floor.structure.cast(ray))
            return jnp.stack([metres, wall, rack, *start[:2], *floor.dock(dock), *routes])

        return jax.vmap(one)(x + half_x * u, y + half_y * v, draw)

    ours, theirs = ask(env.floors, number), ask(alone, 0)
    inside = theirs[:, 1] == 0  # beyond a map's walls lie other maps
    assert inside.sum() > 150
    np.testing.assert_allclose(ours[inside], theirs[inside], atol=1e-3)


def test_each_has_its_own_usual_traffic_which_moves_and_never_overlaps(files, parked):
    usual = np.array([[(x := make(file)[0]).num_pedestrians, x.num_forklifts] for file in files])
    assert len(set(usual[:, 0])) == 3 and usual[:, 1].tolist() == [1, 1, 0]
    for agents, counts in zip((parked.pedestrians, parked.forklifts), usual.T, strict=True):
        places = points(agents.x, agents.y)
        present = abs(places[0]) < 1000
        np.testing.assert_array_equal(present.sum(-1), counts[parked.layout[0]])
        np.testing.assert_array_equal(abs(places - places[0]).max(0) > 0.5, present)
    people = points(parked.pedestrians.x, parked.pedestrians.y)
    first, second = np.triu_indices(people.shape[-1], 1)
    gaps = abs(people[..., first] - people[..., second])
    assert gaps[abs(people[..., first]) < 1000].min() > 2 * PERSON
    trucks = floor_plan.forklifts(parked)[..., None, :, :]
    gaps = floor_plan.distance_to_polygon(people[..., None], trucks).min(-1)
    assert gaps[abs(people) < 1000].min() > PERSON


def test_weights_and_each_instances_floor_need_no_new_compilation(together):
    (env, params), traces = together, []

    @jax.jit
    def layouts(params):
        traces.append(1)
        return jaxwh.VectorEnv(env, 3000).reset(KEY, params)[1].layout

    free = params.replace(only_layout=np.full(3000, -1))
    for weights in ([1.0, 0, 3], [0, 2.0, 0], [5.0, 1, 0]):
        counts = np.bincount(layouts(free.replace(layout_weights=weights)), minlength=3)
        np.testing.assert_allclose(counts / 3000, np.divide(weights, sum(weights)), atol=0.03)
        assert not counts[np.equal(weights, 0)].any()
    chosen = np.arange(3000) % 3
    pinned = params.replace(only_layout=chosen, layout_weights=[1, 1, 1])
    np.testing.assert_array_equal(layouts(pinned), chosen)
    assert len(traces) == 1


def test_a_list_a_folder_and_commas_name_the_same_maps(files, together, tmp_path):
    folder = shutil.copytree(files[0].parent, tmp_path / "maps")
    (folder / "._a hall.txt").write_bytes(b"\0\5")  # as a Mac leaves
    shutil.copy(folder / "c corridor.yaml", folder / "corridor_speed.yaml")
    with pytest.warns(UserWarning) as said:
        env, _ = jaxwh.make("WarehouseLidar-v0", map=folder, waypoint=1.2, num_beams=16)
    assert any("corridor_speed.yaml is left out" in str(x.message) for x in said)
    assert env == together[0] == make(",".join(map(str, files)))[0] != make(files[::-1])[0]
    assert together[0].floors.names == ("a hall", "b turned", "c corridor")
    assert make(files[:1])[0] == make(files[0])[0]
    (tmp_path / "a.yaml").write_text("map:\n  - one, two.txt\n  - three.txt\n")
    listed = [str(tmp_path / name) for name in ("one, two.txt", "three.txt")]
    assert read_file(tmp_path / "a.yaml")[0] == [("map", str(listed))]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"map": []}, "from 1 to 1,000 maps, not 0"),
        ({"map": [ROOM] * 1001}, "not 1,001"),
        ({"map": [ROOM, "absent.yaml"]}, "absent.yaml: No such file"),
        ({"map": [ROOM, "#.#\n###"]}, "no aisle wide enough"),
        ({"docks": (1, 1)}, "docks needs a single map, but 2 were given"),
        ({"layout_weights": (1, 2, 3)}, "needs 2 numbers"),
        ({"layout_weights": "even"}, "needs 2 numbers"),
        ({"layout_weights": (0, 0)}, "not all 0"),
        ({"layout_weights": (1, -1)}, "0 or more"),
        ({"num_pedestrians": 64}, "room for num_pedestrians="),
    ],
)
def test_faults_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        jaxwh.make("WarehouseLidar-v0", **{"map": [ROOM, HALL]} | settings)


def test_an_empty_folder_and_too_many_cells_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="holds no ROS"):
        make(tmp_path)
    monkeypatch.setattr(plan_set, "MAX_CELLS", 100)
    with pytest.raises(InputError, match="over 100 cells in all"):
        make([ROOM, HALL])


def test_scores_by_floor_are_those_of_its_episodes(together):
    played = jaxwh.assess(*together, always([1.0, 1.0]), KEY, 60)
    floors = played.by_floor()
    assert tuple(floors) == together[0].floors.names
    for number, each in enumerate(floors.values()):
        seconds = played.episodes["seconds"][played.episodes["layout"] == number]
        np.testing.assert_array_equal(each.episodes["seconds"], seconds)


def test_the_camera_sees_each_map_as_it_does_alone(files):
    def view(maps, layout):
        with warnings.catch_warnings(action="ignore"):
            empty = {"num_pedestrians": 0, "num_forklifts": 0, "only_layout": layout}
            env, params = jaxwh.make(
                "Warehouse-v0", map=maps, camera_width=16, lidar=False, **empty
            )
        return env.reset(KEY, params)[0]["camera"]

    assert (view(files, 1) != view(files[1], 0)).any(-1).mean() < 0.01
