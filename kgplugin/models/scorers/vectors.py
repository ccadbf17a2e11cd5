"""What the formulas do with vectors. Complex ones interleave real and imaginary parts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from kgplugin.arrays import Floats

if TYPE_CHECKING:
    from torch import Tensor

Array: TypeAlias = Any  # a torch tensor or a NumPy array


class _Later:
    """A module that is imported on first use."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, member := getattr(import_module(self._name), name))
        return member


# torch takes seconds to import, and the default model answers without it.
torch, nn = _Later("torch"), _Later("torch.nn")
_fused = _Later(f"{__package__}.complex_product")


def on_host(array: Array) -> Floats:
    hosted: Floats = array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()
    return hosted


def sent(array: Array, device: Any) -> "Tensor":
    """To a device, without asking it to finish its queued work first."""
    moved: Tensor = torch.as_tensor(array).to(device, non_blocking=device.type != "cpu")
    return moved


def beside(tensor: Array, array: Array) -> "Tensor":
    """The array, on the tensor's device."""
    return sent(array, tensor.device)


def as_complex(reals: Array) -> Array:
    if isinstance(reals, np.ndarray):
        return reals.view(np.complex64)
    return torch.view_as_complex(reals.unflatten(-1, (-1, 2)))


def as_reals(numbers: Array) -> Array:
    if isinstance(numbers, np.ndarray):
        return numbers.view(np.float32)
    return torch.view_as_real(numbers).flatten(-2)


def complex_product(one: Array, other: Array) -> Array:
    learns = getattr(one, "requires_grad", False) and one.is_cpu and one.shape == other.shape
    if learns and one.dtype == other.dtype == torch.float32:
        return _fused.ComplexProduct.apply(one, other)
    return as_reals(as_complex(one) * as_complex(other))


def joined(*parts: Array) -> Array:
    """Side by side, each spread over the rows of the first."""
    return torch.cat([part.expand(*parts[0].shape[:-1], -1) for part in parts], dim=-1)


def with_one(rows: Array) -> Array:
    """One more column, through which a product can add a constant."""
    return nn.functional.pad(rows, (0, 1), value=1)


def inner(one: Array, other: Array) -> Array:
    return (one * other).sum(dim=-1, keepdim=True)


def unit(rows: Array) -> Array:
    return rows * (inner(rows, rows) + 1e-12).rsqrt()


def within(radius: float, rows: Array) -> Array:
    """Longer rows are shortened."""
    return rows * (radius * inner(rows, rows).clamp(min=radius**2).rsqrt())


def times(rows: Array, matrices: Array) -> Array:
    """[blocks, n, dim] or [n, dim], by each block's matrix, which comes as [blocks, 1, dim * k]."""
    return rows @ matrices[:, 0].unflatten(-1, (rows.shape[-1], -1))


def dropped(values: Array, share: float) -> Array:
    """Dropout. On a CPU, torch's own takes as long to draw its mask as a layer takes to run."""
    if not (share and values.is_cpu):
        return nn.functional.dropout(values, share)
    rng, lost = np.random.default_rng(int(torch.randint(2**62, ()))), round(256 * share)
    lots = rng.bit_generator.random_raw(values.numel() // 8 + 1).view(np.uint8)
    kept = (lots[: values.numel()] >= lost) * np.float32(256 / (256 - lost))
    return values * torch.from_numpy(kept).view_as(values)
