"""An earlier import path, which keeps working."""

from jaxwh.envs.warehouse.single import Warehouse

__all__ = ["Warehouse"]
