"""Flax modules and action distributions for learners. They depend on spaces, and not on envs."""

from jaxwh.networks.distributions import Categorical, Gaussian, MultiCategorical, masked
from jaxwh.networks.encoders import Features
from jaxwh.networks.heads import MLP, PolicyHead
from jaxwh.networks.memory import GRU, MinGRU
from jaxwh.networks.normalisers import RunningMeanVariance
from jaxwh.networks.vision import ConvNet

__all__ = [
    "GRU",
    "MLP",
    "Categorical",
    "ConvNet",
    "Features",
    "Gaussian",
    "MinGRU",
    "MultiCategorical",
    "PolicyHead",
    "RunningMeanVariance",
    "masked",
]
