"""Starting from a run's weights, and extending a run."""

import json
import shutil
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from small_run import FLAGS, SETTINGS, configured, contents, requested, rows

import jaxwh
from jaxwh.runs import checkpoint, fine_tuning, trust

RELEASED = Path(__file__).parent / "released"
STOPPED = Path(__file__).parents[1] / "release" / "stopped-run"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    settings = SETTINGS | {"gravity": 9.0}
    return jaxwh.train("CartPole-v1", tmp_path_factory.mktemp("source"), settings=settings).path


def arrays(path, update):
    return dict(np.load(Path(path, "checkpoints", str(update), "state.npz")))


def test_a_run_starts_from_the_weights_normalisers_and_settings_of_another(source, jaxwh_says):
    shutil.copytree(source, "source")
    before, command = contents(Path("source")), "train CartPole-v1 --init-from source --out a"
    command = [*command.split(), "--set", "length=0.7", "ppo.learning_rate=0", "--resume"]
    code, _, err = jaxwh_says(*command)
    assert code == 0 and "at update 40" in err and "warning" not in err
    old, new, run = arrays(source, 40), arrays("a", 40), jaxwh.load("a")
    assert all((old[k] == new[k]).all() for k in old if k.startswith("agent/weights"))
    for count in ("agent/obs_moments/count", "return_moments/count"):
        assert new[count] == 2 * old[count]
    assert (run.params.gravity, run.params.length, run.config.learner.num_envs) == (9, 0.7, 16)
    assert run.config.init_from[1:3] == (40, jaxwh.load(source).weights_sha256)
    assert contents(Path("source")) == before

    shutil.rmtree("source")  # the run holds all that it took
    assert jaxwh.reproduce("a").identical and jaxwh_says(*command)[0] == 0
    assert "it began from" in jaxwh_says(*command, "--init-from", "other")[2]


def test_any_checkpoint_can_be_the_start_and_a_sweep_can_have_one(source, tmp_path):
    start, still = source / "checkpoints" / "2", {"ppo.learning_rate": 0.0, "ppo.total_steps": 256}
    jaxwh.sweep("CartPole-v1", tmp_path, seeds=[0, 1], settings=still, init_from=start, episodes=2)
    name = "agent/weights/params/actor/Dense_0/kernel"
    for member in ("000", "001"):
        assert (arrays(tmp_path / "members" / member, 1)[name] == arrays(source, 2)[name]).all()


def from_run(path, env_id="WarehouseLidar-v0", **changes):
    return configured(env_id, init_from=path, **changes)


def test_a_critic_that_no_longer_fits_is_named_and_starts_afresh():
    config = from_run(STOPPED, "own_parts:Bare", num_forklifts=4)
    with pytest.warns(match=r"reinitialised: state_moments \(.*; critic \(.*kernel was \[\d+, 8\]"):
        fine_tuning.check(config)
    kept, old = fine_tuning.first_arrays(config)[0], arrays(STOPPED, 2)
    wanted = ("agent/obs_", "agent/weights/", "return_moments/")
    assert set(kept) == {k for k in old if k.startswith(wanted) and "critic" not in k}
    assert all((x == old[name]).all() for name, x in kept.items())
    assert config.aids.shaping_weight == config.aids.final_shaping_weight == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_beams": 16}, r"this policy observes .*\(8,\)"),
        ({"ppo.hidden_sizes": (9, 8)}, r"acting needs agent/weights/params/actor/Dense_0/bias, wh"),
        ({"ppo.normalize_observations": False}, "acting needs agent/obs_moments"),
        ({"ppo.activation": "tanh"}, "trained with ppo.activation='relu'"),
    ],
)
def test_an_actor_that_no_longer_fits_is_refused(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        jaxwh.train("WarehouseLidar-v0", tmp_path / "a", init_from=STOPPED, settings=changes)
    assert not any(tmp_path.iterdir())


def test_an_initial_value_that_is_given_replaces_the_weight_that_it_sets(jaxwh_says):
    def taken(config):
        return {name.rpartition("/")[2] for name in fine_tuning.first_arrays(config)[0]}

    sac = RELEASED / "format-8-sac"
    assert "log_temperature" in taken(from_run(sac, "Pendulum-v1"))
    assert "log_temperature" not in taken(
        from_run(sac, "Pendulum-v1", **{"sac.initial_temperature": 1})
    )

    settings = SETTINGS | {"ppo.total_steps": 256, "ppo.learning_rate": 0.0}
    jaxwh.train("Pendulum-v1", "a", settings=settings)
    run = jaxwh.train("Pendulum-v1", "b", init_from="a", settings={"ppo.initial_std": 0.25})
    assert arrays("b", 1)["agent/weights/params/log_std"] == pytest.approx(np.log(0.25))
    assert run.total_trained_steps == 512
    assert "log_std" not in taken(requested("Pendulum-v1", [Path("b/run.json")]))
    assert "log_std" in taken(from_run("b", "Pendulum-v1"))


def test_an_encoder_of_the_same_shapes_that_computes_something_else_is_refused():
    encoder = "own_parts:Wide(width=4, activation=jax.nn:relu)"
    with trust.trusting(True), pytest.raises(ValueError, match=r"trained with encoder=.*gelu"):
        fine_tuning.check(from_run(RELEASED / "format-6", "CartPole-v1", encoder=encoder))


def test_the_floor_is_replaced_whole_and_a_change_of_meaning_draws_a_warning():
    generated = from_run(RELEASED / "format-5", layouts="test")
    assert generated.env().map is None and generated.env().waypoint
    mapped = from_run(RELEASED / "format-1", map="\n".join(["." * 20] * 8))
    with pytest.warns(match="trained with waypoint=0.0, and now observes with 1.2"):
        kept, afresh = fine_tuning.first_arrays(mapped)
    assert [phrase.split()[0] for phrase in afresh] == ["return_moments"] and len(kept) > 10
    with pytest.warns(match="trained with camera_fov=1.57"):
        jaxwh.load(RELEASED / "format-3", camera_fov=1.0)
    with pytest.warns(match="trained with lidar_range=6.0, and now observes with 3.0"):
        jaxwh.load(RELEASED / "format-1", lidar_range=3.0)


def test_an_extended_run_keeps_its_past_follows_its_schedule_and_reproduces(source, jaxwh_says):
    for name in "ab":
        shutil.copytree(source, name)
    command = ["train", "CartPole-v1", "--out", "a", *FLAGS, "--extend-to", 80 * 256]
    assert jaxwh_says(*command)[0] == 0
    run = jaxwh.load("a")
    assert run.finished and run.trained_updates == 80 and rows(Path("a"))[:40] == rows(source)
    rates = [row["learning_rate"] for row in run.metrics[40:]]
    np.testing.assert_allclose(rates, 2e-3 * (1 - np.arange(40, 80) / 80), rtol=1e-4)
    assert checkpoint.saved_updates(Path("a"))[:2] == [2, 40]
    assert jaxwh.load("a", checkpoint=40).weights_sha256 == jaxwh.load(source).weights_sha256
    assert jaxwh.reproduce("a").identical
    assert jaxwh_says(*command)[0] == 0 and jaxwh.load("a").config == run.config

    def stop(row):
        if row["update"] == 50:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        jaxwh.train("CartPole-v1", "b", extend_to=80 * 256, callback=stop)
    assert (
        "first finish it" in jaxwh_says("train", "CartPole-v1", "--out", "b", "--extend-to", 1e6)[2]
    )
    assert jaxwh.train("CartPole-v1", "b", resume=True).weights_sha256 == run.weights_sha256


def test_an_extension_leaves_shaping_where_it_was():
    config = from_run(STOPPED, **{"aids.shaping_weight": 20.0})
    assert config.extended_to(10**6).trainer()[0].env == config.trainer()[0].env


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--extend-to 1e5", "--extend-to needs --out"),
        ("--out none --extend-to 1e5", "it holds no run"),
        ("--out a --extend-to 5000", "the new total must be at least 10,496"),
        ("--out a --extend-to 1e5 --set gravity=3", "gravity was 9.0 and is 3.0"),
        ("--out a --resume --total-steps 1e5", "--extend-to trains a finished run for longer"),
        ("--out b --init-from none", "none is not a run folder"),
    ],
)
def test_mistakes_are_named_and_change_nothing(source, jaxwh_says, flags, message):
    before = contents(Path(shutil.copytree(source, "a")))
    code, _, err = jaxwh_says("train", "CartPole-v1", *flags.split())
    assert code == 2 and message in err
    assert contents(Path("a")) == before and list(Path().iterdir()) == [Path("a")]


@pytest.mark.parametrize("number", [1, 4, 5])
def test_a_released_record_is_a_config_for_the_same_run(number):

    from jaxwh.runs import folder

    path = RELEASED / f"format-{number}"
    config = requested("WarehouseLidar-v0", [path / "run.json"])
    assert folder.changes_between(folder.read_config(path), config) == []
    assert config.seed == json.loads((path / "run.json").read_text())["config"]["seed"]


def test_an_open_run_and_a_record_each_stand_for_one_checkpoint(source, jaxwh_says):
    early = jaxwh.load(source, checkpoint=2)
    run = jaxwh.train("CartPole-v1", "a", init_from=early)
    assert run.config.init_from[1:3] == (2, early.weights_sha256)
    assert (
        jaxwh_says("train", "CartPole-v1", "--out", "a", "--resume", "--init-from", source)[0] == 0
    )
    record = Path("a/run.json")
    record.write_text(record.read_text().replace("/checkpoints/2", ""))  # as if it was the newest
    assert jaxwh_says("train", "CartPole-v1", "--out", "b", "--config", record)[0] == 0
    assert jaxwh.load("b").weights_sha256 == run.weights_sha256


def test_a_record_gives_way_to_another_map_or_preset():

    record, plan = RELEASED / "format-5" / "run.json", RELEASED / "format-4" / "map" / "map.txt"
    with pytest.warns(match="does not get the run's"):
        moved = requested("WarehouseLidar-v0", [record], [f"map={plan}"]).settings
    assert [moved[k] for k in ("docks", "keepout", "cell_size", "num_beams")] == [None] * 3 + [8]
    config = requested("WarehouseLidar-v0", [record], chosen={"preset": "none"})
    assert config.sources["ppo.num_envs"] == "preset none" and config.settings["cell_size"] == 1.5


def test_a_sweep_is_extended_whole_or_not_at_all(tmp_path):
    def stop_at(update, count):
        seen = []

        def stop(row):
            seen.append(row["update"])
            if seen.count(update) == count:
                signal.raise_signal(signal.SIGINT)

        return stop

    def sweep(**options):
        jaxwh.sweep("CartPole-v1", tmp_path, resume=True, stack_size=1, **options)

    plan = {"seeds": [0, 1], "over": {"gravity": [9.0, 10.0]}, "settings": SETTINGS, "episodes": 2}
    with pytest.raises(KeyboardInterrupt):
        sweep(**plan, callback=stop_at(10, 4))
    with pytest.raises(ValueError, match="003: it is unfinished"):
        sweep(extend_to=50 * 256)
    sweep()
    with pytest.raises(KeyboardInterrupt):
        sweep(extend_to=50 * 256, callback=stop_at(42, 1))
    with pytest.raises(ValueError, match="000: it is unfinished"):
        sweep(extend_to=60 * 256)
    sweep()
    runs = [jaxwh.load(path) for path in tmp_path.glob("members/*")]
    assert [(x.trained_updates, x.config.extended_from) for x in runs] == [(50, (40 * 256,))] * 4


def test_a_typo_in_a_registered_preset_is_named():
    from jaxwh.core.specs import SPECS

    preset = {"ppo.learning_rte": 0.1, "other.rate": 1}
    jaxwh.register("Mistyped-v0", "toys:Fuse", preset=preset)
    try:
        with pytest.raises(ValueError, match=r"did you mean 'ppo\.learning_rate'"):
            configured("Mistyped-v0")
    finally:
        del SPECS["Mistyped-v0"], gymnasium.registry["jaxwh/Mistyped-v0"]
