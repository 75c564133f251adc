"""How the settings of `WarehouseOrders` depend on each other, for run folders and commands."""

import warnings
from collections.abc import Mapping
from typing import Any

from jaxwh.envs.warehouse.orders.dispatch import Dispatcher, NearestRobot
from jaxwh.envs.warehouse.orders.work_file import work_files
from jaxwh.envs.warehouse.setting_rules import WarehouseRules


class OrdersRules(WarehouseRules):
    """The fleet's setting rules, extended for the work file and the dispatcher."""

    files = {**WarehouseRules.files, "work": "work"}  # noqa: RUF012
    parts = {**WarehouseRules.parts, "dispatcher": Dispatcher}  # noqa: RUF012
    determines = {**WarehouseRules.determines, "work": ("orders_per_hour",)}  # noqa: RUF012
    local_params = *WarehouseRules.local_params, "active_robots"

    @classmethod
    def referenced_files(cls, option: str, path: str) -> list[Any]:
        return work_files(path) if option == "work" else super().referenced_files(option, path)

    def implied_options(self) -> dict[str, Any]:
        return super().implied_options() | {"dispatcher": NearestRobot()}

    def still_applying(
        self, settings: Mapping[str, Any], changes: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Drop the work file if the floor changes, since its stations belong to the old floor."""
        kept = super().still_applying(settings, changes)
        if "map" in kept and kept.get("layouts") == settings.get("layouts"):
            return kept
        if kept.pop("work", None) and "work" not in changes:
            warnings.warn("the run's work file is not used on another floor", stacklevel=4)
        return kept
