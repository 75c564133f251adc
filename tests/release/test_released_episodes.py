"""Long warehouse episodes, step for step as the release played them."""

import numpy as np
import pytest
from pins import EPISODES, HERE
from replaying import EXACT, KNIFE_EDGES, count, differences


@pytest.mark.parametrize("name", [name for name in EPISODES if name != "map"])
def test_every_step_is_the_releases(name):
    differs = differences(name)
    if name == "scenarios":  # the blocked aisle's pallets have moved, which only its scans show
        elsewhere = np.load(HERE / "scenarios.npz")["state/layout"] != 2
        differs["obs/lidar"] &= elsewhere
        differs["final_lidar"][1:] &= elsewhere[:-1]
    found = {part: x.sum() for part, x in differs.items() if x.any()}
    assert count(differs, *EXACT, "first/") == 0 and count(differs, "") <= KNIFE_EDGES, found


def test_on_a_map_only_the_traffic_has_been_corrected():
    """This pin predates a correction of the traffic, so it holds everything else. The pin
    `map-corrected` holds the traffic on the same map."""
    differs = differences("map")
    assert count(differs, *EXACT) == 0
    traffic = np.any(
        [x for k, x in differs.items() if k.startswith(("state/ped", "state/fork"))], 0
    )
    assert (differs["obs/lidar"] & ~traffic).sum() <= KNIFE_EDGES
