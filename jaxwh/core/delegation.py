"""What an env that holds another takes from it unchanged."""

from typing import Any


class Delegating:
    """The name, default params and spaces of `self.env`, which is jaxwh's or gymnax's."""

    env: Any

    @property
    def name(self) -> str:
        return getattr(self.env, "name", type(self.env).__name__)

    @property
    def default_params(self) -> Any:
        return self.env.default_params

    def action_space(self, params: Any = None) -> Any:
        return self.env.action_space(self._or_default(params))

    def observation_space(self, params: Any = None) -> Any:
        return self.env.observation_space(self._or_default(params))

    def _or_default(self, params: Any) -> Any:
        return self.default_params if params is None else params
