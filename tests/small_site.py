"""A small site with every kind of work, and states and measures for it that are made by hand."""

import functools

import numpy as np

import jaxwh
from jaxwh.envs.warehouse.orders.types import Jobs, Orders, OrdersState, Permits, Stream
from jaxwh.envs.warehouse.types import FleetState, RobotState

# Two rooms, joined by a corridor that is 1 m wide, from (6, 3.5) to (9, 3.5).
PLAN = "\n".join(["......###......"] * 3 + ["." * 15] + ["......###......"] * 3)
ODD_NAME = "<b>Склад $x^$</b>"
WORK = {
    "orders_per_hour": 60,
    "stations": [
        {"name": "inbound", "at": [1.5, 1.5], "role": "pick", "handling_seconds": 20},
        {"name": ODD_NAME, "at": [13.5, 5.5], "role": "drop"},
    ],
    "chargers": [{"name": "plug", "at": [1.5, 5.5]}],
    "parking": [{"at": [13.5, 1.0]}],
    "one_way": [{"from": [3, 1], "to": [5, 1], "width": 1}],
    "speed_limits": [{"area": [[10, 0.5], [12, 0.5], [12, 2.5], [10, 2.5]], "max_speed": 0.5}],
}


@functools.cache
def small_env():
    traffic = {"num_pedestrians": 0, "num_forklifts": 0}
    return jaxwh.make("WarehouseOrders-v0", map=PLAN, work=WORK, num_robots=2, **traffic)


def still_states(time, x, y):
    """States [len(time)] in which idle robots stand at `x` and `y`, and nothing else happens."""
    time = np.asarray(time)

    def zeros(kind, *shape):
        return kind(**{k: np.zeros((len(time), *shape), int) for k in kind.__dataclass_fields__})

    robots = zeros(RobotState, len(x))
    robots = robots.replace(x=robots.x + np.array(x), y=robots.y + np.array(y))
    orders = zeros(Orders).replace(
        arrived=zeros(Stream), posted=zeros(Stream), number=np.full((len(time), 8), -1)
    )
    nobody = zeros(RobotState, 0)
    fleet = zeros(FleetState, len(x)).replace(
        time=time, robots=robots, pedestrians=nobody, forklifts=nobody
    )
    jobs, permits = zeros(Jobs, len(x)), zeros(Permits, len(x))
    return OrdersState(**vars(fleet), orders=orders, jobs=jobs, permits=permits)
