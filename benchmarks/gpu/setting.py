"""The sizes, the model and the form of a result, which the checks and the timings share."""

import contextlib
import enum
import importlib.util
import math
import sys
from typing import NamedTuple
from unittest import mock

import numpy as np

import pulsatrix as px


class Sizes(NamedTuple):
    values: int  #: of the power mean
    batch: int
    pixels: int
    seconds: float  #: spent on each timing


FULL, TINY = Sizes(10**8, 32, 224, 2.0), Sizes(10**4, 2, 32, 0.05)


class Finding(NamedTuple):
    name: str
    result: str
    target: str
    met: bool | None  #: None if it was not measured
    is_speed: bool = False


@contextlib.contextmanager
def standing_in_for(package, *submodules, **attributes):
    """Lets code be imported that imports a missing package, but will not use it here."""
    names = () if importlib.util.find_spec(package) else (package, *submodules)
    sys.modules.update(dict.fromkeys(names, mock.MagicMock(**attributes)))
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]


def resnet18(backend):
    """ResNet-18 with seeded weights that keep its activations near 1, and batch norms that are not the identity."""
    # A classifier carries its preprocessing, which looks up its interpolation in Pillow.
    with standing_in_for("PIL", **{"Image.Resampling": enum.Enum("Resampling", "BICUBIC")}):
        net = px.models.ResNet((2, 2, 2, 2), backend)
    rng, state = np.random.default_rng(0), {}
    for name, tensor in net.state_dict().items():
        if tensor.ndim > 1:
            state[name] = rng.normal(0, math.prod(tensor.shape[1:]) ** -0.5, tensor.shape)
        elif name.endswith(("weight", "running_var")):
            state[name] = rng.uniform(0.8, 1.5, tensor.shape)
        else:
            state[name] = rng.normal(0, 0.1, tensor.shape)
    net.load_state_dict(state)
    return net


def images(batch, pixels):
    return np.random.default_rng(1).standard_normal((batch, 3, pixels, pixels), "f")
