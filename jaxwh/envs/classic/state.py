"""A state that can also be used like Gymnasium's state array."""

from typing import Any, ClassVar

import numpy as np

from jaxwh.core.environment import EnvState


class ArrayLikeState(EnvState):
    """A state that supports `x, x_dot, theta, theta_dot = state` and `np.array(state)`."""

    # the names of the fields that make up the array, in Gymnasium's order
    vector_fields: ClassVar[tuple[str, ...]]

    def __len__(self) -> int:
        return len(self.vector_fields)

    def __getitem__(self, index: Any) -> Any:
        return [getattr(self, name) for name in self.vector_fields][index]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self[:], dtype)
