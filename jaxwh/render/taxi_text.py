"""Render Taxi as text for a terminal, in Gymnasium's format and colours."""

from gymnasium.utils import colorize

from jaxwh.envs.tabular.taxi import ABOARD, SIDE, STANDS, WALLS, Taxi
from jaxwh.render.episode import Episode

_ACTIONS = "South", "North", "East", "West", "Pickup", "Dropoff"


def taxi_text(episode: Episode) -> str:
    """Return the latest state as text, above the action that led to it."""
    row, column, passenger, destination = Taxi.decode(int(episode.states.index[-1]))
    cells = {(i, j): " " for i in range(SIDE) for j in range(SIDE)}
    cells |= dict(zip(STANDS, "RGYB", strict=True))
    taxi, goal = (row, column), STANDS[destination]
    if passenger == ABOARD:
        cells[taxi] = colorize(cells[taxi].replace(" ", "_"), "green", highlight=True)
    else:
        cells[taxi] = colorize(cells[taxi], "yellow", highlight=True)
        cells[STANDS[passenger]] = colorize(cells[STANDS[passenger]], "blue", bold=True)
    cells[goal] = colorize(cells[goal], "magenta")

    def east_of(i: int, j: int) -> str:
        return "|" if (i, j) in WALLS or j == SIDE - 1 else ":"

    rows = ["|" + "".join(cells[i, j] + east_of(i, j) for j in range(SIDE)) for i in range(SIDE)]
    edge = f"+{'-' * (2 * SIDE - 1)}+"
    action = f"  ({_ACTIONS[episode.actions[-1]]})" if episode.length else ""
    return "\n".join([edge, *rows, edge, action, ""])
