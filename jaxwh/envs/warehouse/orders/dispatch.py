"""Dispatchers, which decide which robot takes which order."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxwh.core import naming


class Board(NamedTuple):
    """What a dispatcher knows: the robots, and the eight oldest orders that have no robot.

    Attributes:
        metres: [robots, orders], the length of each robot's route to each order's pick station.
        free: bool [robots], whether each robot can take an order.
        idle_seconds: [robots], the time for which each free robot has had nothing to do.
        charge: [robots], the fraction of each robot's battery that is left.
        waiting: bool [orders], whether each slot holds an order.
        oldest: bool [orders], true for the order that arrived first.
        waited_seconds: [orders], the time since each order arrived.
        pick: int32 [orders], the index of each order's pick station, in the work file's order.
        drop: int32 [orders], the index of each order's drop station.
        bound_for: int32 [stations], the number of robots that are on their way to each station or
            are at it.
    """

    metres: Array
    free: Array
    idle_seconds: Array
    charge: Array
    waiting: Array
    oldest: Array
    waited_seconds: Array
    pick: Array
    drop: Array
    bound_for: Array


@dataclasses.dataclass(frozen=True)
class Dispatcher:
    """The base class of dispatchers. A subclass is a frozen dataclass that implements `__call__`.

    The option `dispatcher` also takes a plain function, but a run folder can record only a class.
    """

    named: ClassVar[dict[str, "Dispatcher"]]  # the built-in ones, by their short names

    def __call__(self, board: Board) -> Array:
        """Return a cost for each pair of a robot and an order.

        The pair of a free robot and a waiting order with the lowest cost is matched, and the
        dispatcher is called again on the next step. No order is ever lost, whatever the dispatcher
        returns.

        Args:
            board: the robots and the orders.

        Returns:
            Costs that broadcast to [robots, orders]. A pair whose cost is inf is not matched.
        """
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class FirstComeFirstServed(Dispatcher):
    """Gives the oldest order to the robot that has been idle for longest. Its name is `fcfs`."""

    def __call__(self, board: Board) -> Array:
        return jnp.where(board.oldest, -board.idle_seconds[:, None], jnp.inf)


@dataclasses.dataclass(frozen=True)
class NearestRobot(Dispatcher):
    """Gives the oldest order to the free robot with the shortest route. Its name is `nearest`."""

    def __call__(self, board: Board) -> Array:
        return jnp.where(board.oldest, board.metres, jnp.inf)


@dataclasses.dataclass(frozen=True)
class _Function(Dispatcher):
    function: Callable[[Board], Array]

    def __call__(self, board: Board) -> Array:
        return self.function(board)


Dispatcher.named = {"nearest": NearestRobot(), "fcfs": FirstComeFirstServed()}


def as_dispatcher(value: Any) -> Dispatcher:
    """Resolve the option `dispatcher`: None, a name, a function, a `Dispatcher` or module:Name."""
    if callable(value) and not isinstance(value, type | Dispatcher):
        return _Function(value)
    return naming.as_object(value, Dispatcher, "dispatcher") or NearestRobot()
