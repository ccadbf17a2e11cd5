"""ln Γ and ψ for positive numbers. On a CPU torch's own take most of a BetaE step.

Each is its asymptotic series at x + 4, brought back by the recurrence.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Floats
from kgplugin.compiled import compiled

_F = np.float32


def lgamma_and_digamma(values: Tensor) -> tuple[Tensor, Tensor]:
    if not values.is_cpu:
        return values.lgamma(), values.digamma()
    both: tuple[Tensor, Tensor] = _Series.apply(values.contiguous())
    return both


class _Series(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> tuple[Tensor, Tensor]:
        found = torch.empty(3, *values.shape)
        rising = (values * (values + 3)).mul_((values + 1) * (values + 2)).log_()
        flat = (
            tensor.detach().view(-1).numpy() for tensor in (values, (values + 4).log_(), rising)
        )
        _series(next(flat), next(flat), next(flat), found.view(3, -1).numpy())
        context.save_for_backward(found[1], found[2])
        return found[0], found[1]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        digamma, trigamma = context.saved_tensors
        return torch.addcmul(gradients[0] * digamma, gradients[1], trigamma)


@compiled()
def _series(values: Floats, logs: Floats, rising: Floats, found: Floats) -> None:
    lgamma, digamma, trigamma = found[0], found[1], found[2]
    for n in range(len(values)):
        x = values[n]
        z, a, b, c, d = (
            x + _F(4),
            _F(1) / x,
            _F(1) / (x + _F(1)),
            _F(1) / (x + _F(2)),
            _F(1) / (x + _F(3)),
        )
        r = _F(1) / z
        s = r * r
        tail = r * (_F(1 / 12) - s * (_F(1 / 360) - s * _F(1 / 1260)))
        lgamma[n] = (z - _F(0.5)) * logs[n] - z + _F(0.9189385332) + tail - rising[n]
        tail = s * (_F(1 / 12) - s * (_F(1 / 120) - s * _F(1 / 252)))
        digamma[n] = logs[n] - _F(0.5) * r - tail - (a + b + c + d)
        tail = r * s * (_F(1 / 6) - s * (_F(1 / 30) - s * _F(1 / 42)))
        trigamma[n] = r + _F(0.5) * s + tail + (a * a + b * b + c * c + d * d)
