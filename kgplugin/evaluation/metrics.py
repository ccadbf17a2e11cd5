"""Every rank-based metric, with what chance would give."""

from collections.abc import Sequence

import numpy as np
from scipy.special import digamma, polygamma

from kgplugin.arrays import Bools, Doubles, Ints

_NORMAL_MAD = 0.6744897501960817  # a normal distribution's, in standard deviations


def _median(values: Doubles, weights: Doubles) -> float:
    order = np.argsort(values)
    reached = weights[order].cumsum()
    return float(values[order[reached.searchsorted([0.5 - 1e-9, 0.5 + 1e-9])]].mean())


def _log_moment(candidates: Ints, powers: Doubles) -> float:
    """The log of the expected product of each rank to its power."""
    total = 0.0
    for power in np.unique(powers):
        sizes = candidates[powers == power]
        # Summing j^a - 1 keeps the digits of a tiny power.
        sums = np.expm1(power * np.log(np.arange(1, sizes.max() + 1))).cumsum()
        total += np.log1p(sums[sizes - 1] / sizes).sum()
    return total


def rank_metrics(
    ranks: Doubles, candidates: Ints, weights: Doubles, hits: Sequence[int]
) -> dict[str, float | None]:
    """`candidates` counts each rank's rivals and its answer. None stands for undefined."""
    weights = weights / weights.sum()

    def mean(values: Doubles | Bools) -> float:
        return float(weights @ values)

    mr, gmr, mrr = mean(ranks), float(np.exp(mean(np.log(ranks)))), mean(1 / ranks)
    median, variance = _median(ranks, weights), mean((ranks - mr) ** 2)
    found: dict[str, float | None] = {
        "count": len(ranks),
        "arithmetic_mean_rank": mr,
        "geometric_mean_rank": gmr,
        "harmonic_mean_rank": 1 / mrr,
        "median_rank": median,
        "inverse_arithmetic_mean_rank": 1 / mr,
        "inverse_geometric_mean_rank": 1 / gmr,
        "inverse_harmonic_mean_rank": mrr,
        "inverse_median_rank": 1 / median,
        "variance": variance,
        "standard_deviation": variance**0.5,
        "median_absolute_deviation": _median(abs(ranks - median), weights) / _NORMAL_MAD,
        **{f"hits_at_{k}": mean(ranks <= k) for k in hits},
    }

    def by_chance(means: Doubles, squares: Doubles) -> tuple[float, float]:
        return mean(means), float(weights**2 @ (squares - means**2))

    sizes, once = candidates.astype(float), _log_moment(candidates, weights)
    spread = np.expm1(_log_moment(candidates, 2 * weights) - 2 * once)
    harmonic = digamma(sizes + 1) + np.euler_gamma, np.pi**2 / 6 - polygamma(1, sizes + 1)
    chance = {
        "arithmetic_mean_rank": by_chance((sizes + 1) / 2, (sizes + 1) * (2 * sizes + 1) / 6),
        "geometric_mean_rank": (float(np.exp(once)), float(np.exp(2 * once) * spread)),
        "inverse_harmonic_mean_rank": by_chance(harmonic[0] / sizes, harmonic[1] / sizes),
        **{f"hits_at_{k}": by_chance(*[(k / sizes).clip(max=1)] * 2) for k in hits},
    }
    found["adjusted_arithmetic_mean_rank"] = mr / chance["arithmetic_mean_rank"][0]
    for name, (expected, scatter) in chance.items():
        gain, is_rank = (found[name] or 0) - expected, name.startswith(("arithmetic", "geometric"))
        is_defined = abs(1 - expected) > 1e-9 and scatter > 0
        found[f"adjusted_{name}{'_index' * is_rank}"] = (
            gain / (1 - expected) if is_defined else None
        )
        found[f"z_{name}"] = (-gain if is_rank else gain) / scatter**0.5 if is_defined else None
    return found
