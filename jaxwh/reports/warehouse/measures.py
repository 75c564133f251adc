"""Run a policy in a warehouse, and measure what it does."""

from typing import Any

import numpy as np
from jax import Array

from jaxwh.batch.evaluate import summarised
from jaxwh.batch.recording import scores_of_each
from jaxwh.core.errors import InputError
from jaxwh.core.policy import Policy
from jaxwh.envs.warehouse.orders.env import WarehouseOrders
from jaxwh.envs.warehouse.task import DeliveryTask
from jaxwh.reports.warehouse.assessment import Assessment
from jaxwh.reports.warehouse.fleet_measures import ShiftLog
from jaxwh.reports.warehouse.odometer import Odometer
from jaxwh.reports.warehouse.order_measures import OrdersLog


def assess(env: Any, params: Any, policy: Policy, key: Array, episodes: int = 1000) -> Assessment:
    """Run the same episodes as `evaluate` in a warehouse, and measure each one.

    Args:
        env: a warehouse env, for one robot or a fleet. It may have wrappers, but not
            `ActionRepeat`.
        params: its params, shared or with a value for each episode.
        policy: the policy that acts.
        key: the key that `evaluate` would be given.
        episodes: the number of episodes. A fleet's episode is one shift.

    Returns:
        The assessment, which for a fleet is a `FleetAssessment` or an `OrdersAssessment`.
    """
    bare = getattr(env, "unwrapped", None)
    if not isinstance(bare, DeliveryTask):
        raise InputError("only a warehouse can be assessed; jaxwh.evaluate scores any env")
    if env.steps_per_action > 1:
        raise InputError(
            "paths are measured at every step, so assess env.unwrapped, with the policy from "
            "jaxwh.wrappers.unwrap_policy"
        )
    kind = OrdersLog if isinstance(bare, WarehouseOrders) else ShiftLog
    log: Any = (kind if env.agent_shape else Odometer)(bare, episodes)
    each = scores_of_each(env, params, policy, key, episodes, log.add)
    scores, returns = summarised(env, each, np.int32(episodes)), {"return": each["mean_return"]}
    if env.agent_shape:
        return log.assessment(scores, **returns)
    return Assessment(scores, log.totals() | returns, bare.floors.has_keepout, bare.floors.names)
