"""Have numbers in `info` summed and logged, for an env that does not declare them itself."""

import dataclasses

from jaxwh.wrappers.base import Wrapper


@dataclasses.dataclass(frozen=True)
class SumInfo(Wrapper):
    """Adds `names` to the env's `summed_info`. It goes inside any `ActionRepeat`."""

    names: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        names = (self.names,) if isinstance(self.names, str) else tuple(self.names)
        object.__setattr__(self, "names", names)

    @property
    def summed_info(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.env.summed_info, *self.names)))
