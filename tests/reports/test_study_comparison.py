"""`jaxwh compare` on sweeps. Their folders are made up here, so that every score is known."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats
from small_run import configured

from jaxwh.core.errors import InputError
from jaxwh.reports.references import Reference, measured_reference, read_references
from jaxwh.reports.study_comparison import compare_sweeps
from jaxwh.reports.trials import read_trials
from jaxwh.runs import folder

REFERENCE = {"A": (0, 10), "B": (-100, 100)}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(jaxwh_says):
    Path("ref.csv").write_text("env,low,high\nA,0,10\nB,-100,100\n")


def made_up(name, env, algo, returns, first_seed=0, steps=100, **settings):
    """A finished sweep with a run for each of `returns`, of which None is a failed one."""
    members = []
    for number, score in enumerate(returns):
        (path := Path(name, f"members/{number:03}")).mkdir(parents=True)
        seed, finished = first_seed + number, score is not None
        config = {"settings": settings, "algo": algo, algo: {"total_steps": 100}, "seed": seed}
        (path / "run.json").write_text(json.dumps({"format_version": 10, "config": config}))
        rows = [
            {"update": n, "steps": steps * n // 2, "episodes": 1, "mean_return": n} for n in (1, 2)
        ]
        (path / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        member = {"folder": f"members/{number:03}", "seed": seed, "finished": finished}
        members.append(member | {"mean_return": score if finished else 1e6})
    results = [{"settings": {}, "members": members}]
    Path(name, "sweep.json").write_text(
        json.dumps({"env": env, "episodes": 64, "results": results})
    )
    return name


def test_folders_are_joined_into_a_matrix_of_normalised_scores_for_each_method():
    sources = [
        made_up("a", "A", "ppo", [5, 10]),
        made_up("b", "B", "ppo", [0, 100, -50]),
        made_up("c", "B", "dqn", [-100, 50]),
        made_up("d", "A", "dqn", [2, 5]),
        made_up("more-seeds", "A", "ppo", [20], first_seed=2),
    ]
    result = compare_sweeps(sources, reference="ref.csv").as_dict()
    ppo, dqn = result["methods"]["ppo"], result["methods"]["dqn"]
    assert result["envs"] == ["A", "B"] and ppo["seeds"] == [[0, 0], [1, 1], [2, 2]]
    assert ppo["normalized_scores"] == [[0.5, 0.5], [1, 1], [2, 0.25]]
    assert dqn["normalized_scores"] == [[0.2, 0], [0.5, 0.75]]
    assert ppo["iqm"] == stats.trim_mean(ppo["normalized_scores"], 0.25, axis=None)
    assert ppo["probability_of_improvement"]["dqn"] == pytest.approx((5.5 + 4) / 12)
    low, high = ppo["probability_of_improvement_interval"]["dqn"]
    assert dqn["probability_of_improvement_interval"]["ppo"] == [1 - high, 1 - low]


def test_runs_that_were_scored_on_different_numbers_of_episodes_draw_a_warning():
    sources = made_up("a", "A", "ppo", [5]), made_up("b", "A", "ppo", [6], first_seed=1)
    results = Path("b/sweep.json")
    results.write_text(results.read_text().replace('"episodes": 64', '"episodes": 1'))
    with pytest.warns(UserWarning, match="scored on 1 to 64 episodes"):
        compare_sweeps(sources, reference=REFERENCE)


def test_an_unfair_comparison_draws_warnings_and_a_failed_run_counts():
    sources = made_up("a", "A", "ppo", [5, None], g=1), made_up("b", "A", "ppo", [-5], steps=7, g=2)
    with pytest.warns(UserWarning) as caught:
        result = compare_sweeps(sources, reference=REFERENCE).as_dict()["methods"]
    words = " ".join(str(each.message) for each in caught)
    assert (
        "b: ppo trained for 7 steps" in words and "different g" in words and "1 of the 3" in words
    )
    assert result["a: ppo"]["normalized_scores"] == [[0.5], [-0.5]]
    assert result["a: ppo"]["scores"] == [[5], [None]]
    assert result["b: ppo"]["iqm_interval"] == [None, None]


@pytest.mark.parametrize(
    ("env_id", "returns", "expected"),
    [
        ("CartPole-v1", [100, 200], (22, 475, "random policy", "solved score")),
        ("gymnax:CartPole-v1", [100, 200], (22, 200, "random policy", "best run")),
        ("gymnax:CartPole-v1", [9, 12], (9, 12, "worst run", "best run")),
        ("gymnax:CartPole-v1", [9, 9], (9, 10, "every run", "low + 1")),
    ],
)
@pytest.mark.slow
def test_the_default_reference_has_a_positive_span(env_id, returns, expected):
    (trial,) = read_trials(Path(made_up("a", env_id, "ppo", [1])))
    folder.create(trial.path, configured(env_id), {})
    low, *rest = expected  # a random policy balances Gymnasium's pole for 22 steps on average
    assert measured_reference(trial, returns) == Reference(pytest.approx(low, abs=4), *rest)


@pytest.mark.slow
def test_the_files_keep_a_users_text_as_text(jaxwh_says):
    odd = "=1+$\\x$ <b>"
    sources = made_up(odd, "A", "ppo", [5, 6]), made_up("_b", "A", "ppo", [1, 2], steps=99)
    code, out, _ = jaxwh_says("compare", *sources, "--reference=ref.csv", "--out=o", "--json")
    assert code == 0 and json.loads(out) == json.loads(Path("o/comparison.json").read_text())
    for name in ("aggregates", "profiles", "improvement", "curves"):
        texts = set(ElementTree.parse(f"o/{name}.svg").getroot().itertext())
        assert {f"{odd}: ppo", "_b: ppo"} <= texts
        pdf = Path(f"o/{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
        assert Path(f"o/{name}.png").read_bytes().startswith(b"\x89PNG")
    with open("o/scores.csv", newline="") as file:
        rows = [(x["method"], x["metric"], float(x["value"])) for x in csv.DictReader(file)]
    assert rows[:2] == [
        (f"'{odd}: ppo", "normalized_return", 0.5),
        (f"'{odd}: ppo", "mean_return", 5),
    ]
    assert len(rows) == 8


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a b", "ppo has no runs on B"),
        ("a three", "same number of seeds on every env, but has 2 on A and 3 on B"),
        ("a ./a/", "given twice"),
        ("a missing", "missing is not the folder of a sweep or a study: it does not exist"),
        ("a a/members/000", "it is a single run"),
        ("a/members/000 a/members/001", "are for the folders of sweeps"),
        ("a --held-out", "ppo has no held-out scores on A"),
        ("a --episodes 5", "--episodes is for comparing runs"),
        ("a --out page.html", "is saved in a folder"),
        ("a --out a/members/000/checkpoints", "belongs to the training"),
        ("a --reference a/comparison/scores.csv", "would replace"),
        ("other", "ref.csv has no scores for C; it has 'A', 'B'"),
        ("unfinished", "unfinished is unfinished"),
        ("growing", "growing is unfinished"),
        ("damaged", "cannot read damaged/sweep.json"),
    ],
)
def test_a_faulty_comparison_names_its_cause_and_writes_nothing(jaxwh_says, words, message):
    for name in ("a", "unfinished", "growing", "damaged"):
        made_up(name, "A", "ppo", [1, 2])
    made_up("b", "B", "dqn", [1, 2])
    made_up("three", "B", "ppo", [1, 2, 3])
    made_up("other", "C", "ppo", [1])
    Path("unfinished/sweep.json").unlink()
    Path("growing/plan.json").write_text('{"seeds": [0, 1, 2], "over": {}, "episodes": 64}')
    Path("damaged/sweep.json").write_text('{"results": [1]}')
    words = words if "--reference" in words else f"{words} --reference ref.csv"
    before = set(Path().rglob("*"))
    code, _, err = jaxwh_says("compare", *words.split())
    assert code == 2 and message in err and set(Path().rglob("*")) == before


@pytest.mark.parametrize(
    "text",
    [
        "env,low,high\nA,-1.5,2e3",
        '\ufeffScores\r\n\r\nHigh;Env;Low;note\r\n2000;"A";\N{MINUS SIGN}1,5;a, b\r\n;;;\r\n',
        "# from the paper\nenv\tlow\thigh\n A \t-1.50\t2000\t\n",
    ],
)
def test_a_reference_file_is_read_as_a_spreadsheet_saves_it(text):
    Path("a.csv").write_bytes(text.encode())
    assert read_references(Path("a.csv")) == {"A": (-1.5, 2000)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"A,0,1", "needs a header row"),
        (b"env,low,high\nA,0,1,500", "line 2 has a value in a column without a name"),
        (b'env,low,high\nA,0,"1,500"', "ambiguous; write 1500 or 1.5000"),
        (b"env;low;high\nA;0;1.500", "ambiguous"),
        (b"env,low,high\nA,0", "line 2 needs a number"),
        (b"env,low,high\nA,0,1\nA,0,2", "line 3 gives A again"),
        (b"env,low,high\nA,1,1", "low must be below high"),
        (b"env,low,high\nA,nan,1", "both finite"),
        ("env,low,high\nA,0,1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_reference_file_is_refused(content, message):
    Path("a.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"a.csv.*{message}"):
        compare_sweeps(made_up("a", "A", "ppo", [1]), reference="a.csv")


def test_a_mapping_of_references_is_checked_too():
    with pytest.raises(InputError, match="give two numbers"):
        compare_sweeps(made_up("a", "A", "ppo", [1]), reference={"A": 5})
    comparison = compare_sweeps("a", reference={"A": np.array([0, 4])})
    assert comparison.normalized_scores["ppo"].tolist() == [[0.25]]
