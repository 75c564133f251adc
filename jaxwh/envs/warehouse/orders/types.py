"""The state and the params of `WarehouseOrders`, with R robots. Times are in seconds."""

import enum

from flax import struct
from jax import Array

from jaxwh.core.reprs import Node
from jaxwh.envs.warehouse.types import FleetParams, FleetState


class Task(enum.IntEnum):
    """What a robot has been given to do. Each task but `IDLE` is a trip and then a stop."""

    IDLE = 0
    PICK = 1
    DROP = 2
    CHARGE = 3


class Stream(Node):
    """A position in the sequence of a shift's orders."""

    count: Array  # int32: the number of orders before it
    due: Array  # when the next one arrives, measured in mean intervals between orders


class Orders(Node):
    """The orders that wait for a robot.

    The shift's `seed` determines every order, so a queue of any length needs no storage. Only the
    oldest orders are stored, on a board of W slots that the dispatcher chooses from.
    """

    seed: Array  # uint32 [2]
    arrived: Stream  # the position after the last order that has arrived
    posted: Stream  # the position after the last order that was put on the board
    number: Array  # int32 [W]: each order's number, from 0, or -1 in an empty slot
    placed: Array  # [W]: when it arrived
    pick: Array  # int32 [W]: its pick station
    drop: Array
    completed: Array  # int32: the number of orders that have been dropped off


class Jobs(Node):
    """What each robot is doing. Every field is [R]."""

    task: Array  # int32, a `Task`
    order: Array  # int32: the number of its order, or -1
    placed: Array  # when that order arrived
    station: Array  # int32: the dock of the task, which is a station or a charger
    drop: Array  # int32: the station that its order goes to
    since: Array  # int32: the step on which it became idle, or joined its station's queue
    queued: Array  # bool: whether it has come near its station and joined the queue
    has_turn: Array  # bool: whether the station is reserved for it
    steps_aside: Array  # bool: whether its wait for the station is long enough to go to a bay
    serving: Array  # bool: whether it has arrived at the station
    steps_left: Array  # int32, of the handling or the charging
    bay: Array  # int32: the dock of the bay that is reserved for it, or -1
    parked: Array  # bool: whether it has arrived at that bay
    charge: Array  # the fraction of the battery that is left
    backs_off: Array  # bool: whether it is going to a bay to clear a jam
    nearest: Array  # the metres that remained of its trip when it last made progress
    deadline: Array  # int32: the step by which it must make progress again
    turns_until: Array  # int32: the step until which it turns on the spot to face its route


class Permits(Node):
    """Each robot's reservations and waits at the single-lane sections. Every field is [R]."""

    way: Array  # int32: the way through a section that is reserved for it, or 0
    dock: Array  # int32: the destination that the way was reserved for
    awaited: Array  # int32: the section that it waits for, or -1
    waited: Array  # int32: the steps for which it has asked for a way, since it last got one
    place: Array  # int32: its place in the line of waiting robots, from 1, or 0 if not waiting


class OrdersState(FleetState):
    """The state of `WarehouseOrders`.

    Of the fields of `FleetState`, `dock` is the station, charger or bay that each robot is bound
    for, and `in_service` is whether it is on its way there.

    Attributes:
        orders: the orders that wait for a robot.
        jobs: what each robot is doing.
        permits: which robots may use the single-lane sections.
    """

    orders: Orders
    jobs: Jobs
    permits: Permits


class OrdersParams(FleetParams):
    """The params of `WarehouseOrders`: those of `FleetParams`, and those that describe the work."""

    # the time for which a robot stays where it is after a collision, from 0 to 3,600 seconds
    recovery_seconds: float = 60.0
    # the mean rate at which orders arrive, up to 10,000; the default is the work file's, and with 0
    # there is always an order waiting
    orders_per_hour: float = struct.field(default=0.0, kw_only=True)
    # a factor on every station's handling time
    handling_scale: float = struct.field(default=1.0, kw_only=True)
    # the number of the `num_robots` robots that are on the floor, or -1 for all; unlike
    # `num_robots`, it can change without a new compilation, and a change applies at a reset
    active_robots: int = struct.field(default=-1, kw_only=True)
