"""Model predictive path integral control, with the critics of Nav2's MPPI controller.

The method is that of Williams et al. (2017). Macenski et al. (2023) describe Nav2's version.
"""

from jaxwh.envs.warehouse.baselines.mppi.controller import mppi_planner
from jaxwh.envs.warehouse.baselines.mppi.settings import MPPISettings

__all__ = ["MPPISettings", "mppi_planner"]
