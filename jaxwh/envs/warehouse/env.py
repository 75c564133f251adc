"""An earlier import path, which keeps working."""

from jaxwh.envs.warehouse.single import WarehouseLidar

__all__ = ["WarehouseLidar"]
