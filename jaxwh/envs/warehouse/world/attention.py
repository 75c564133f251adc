"""Which people pay attention to robots."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwh.envs.warehouse.floors.floor import Floor
from jaxwh.envs.warehouse.geometry import FAR, Body
from jaxwh.envs.warehouse.types import Forklifts, Pedestrians, WarehouseParams
from jaxwh.envs.warehouse.world import spacing

# Odd constants with well-mixed bits: 2**32 over the golden ratio, and those of MurmurHash3.
_STRIDE, _FIRST, _SECOND = np.array([0x9E3779B9, 0x85EBCA6B, 0xC2B2AE35], np.uint32)


def attentive(people: Pedestrians, params: WarehouseParams) -> Array:
    """Return bool [people]: who gives way to robots. A fraction `inattentive_share` does not.

    Each person's uniform sample is a hash of their index and the bits of their pace, which is
    random and stays the same through an episode. It therefore needs no field in the state, and
    fast people are inattentive as often as slow ones.
    """
    bits = jax.lax.bitcast_convert_type(jnp.asarray(people.pace, jnp.float32), jnp.uint32)
    bits += np.arange(len(bits), dtype=np.uint32) * _STRIDE
    bits = (bits ^ (bits >> 16)) * _FIRST
    bits = (bits ^ (bits >> 13)) * _SECOND
    return (bits >> 8).astype(jnp.int32).astype(jnp.float32) >= params.inattentive_share * 2.0**24


def neighbours(
    people: Pedestrians,
    heeding: Array,
    robots: Body,
    forklifts: Forklifts,
    floor: Floor,
    params: WarehouseParams,
) -> list[spacing.Neighbour]:
    """Return `spacing.neighbours`, but hide the robots from people who are not `heeding`.

    `heeding` is bool [people]. The list has one entry for each robot, then one for each person, and
    then two for each forklift.
    """
    everyone = list(spacing.neighbours(people, robots, forklifts, floor.forklift_lanes, params))
    count = jnp.size(robots.x)
    heeded = [x._replace(dx=jnp.where(heeding, x.dx, FAR)) for x in everyone[:count]]
    return heeded + everyone[count:]
