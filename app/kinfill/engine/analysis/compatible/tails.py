"""Gives the candidates tails. A donor pool holds about 50 errors, so it ends near 2 deviations."""

import math

from kinfill.engine.methods.auto import Auto
from kinfill.engine.model.model import Model

# This fraction of the candidates has a normal error that is wider by this factor. The mixture's
# mass beyond 2.5 deviations is then near a normal distribution's.
TAIL_FRACTION, TAIL_SCALE = 0.05, 1.5


class _WideNormalAuto(Auto):
    # `auto` predicts the mean absolute error, not the deviation.
    noise_factor = TAIL_SCALE * math.sqrt(math.pi / 2)


def build_tail_model(model: Model) -> Model | None:
    """`model` with wide normal errors, or None unless its method transfers donors' errors."""
    if not isinstance(method := model.method, Auto):
        return None
    return model.replace_method(_WideNormalAuto(method.parameters, method.shared, method.spec))
