"""Shares `--time` out among the stages of a training."""

import math
from dataclasses import dataclass
from time import monotonic

_MARGIN_SECONDS = 1.5  # to save the model, and for the interpreter to start and stop
_MARGIN_A_LINK = 4e-6  # to index and to save a large model


@dataclass(frozen=True)
class Budget:
    """What a stage does not use goes to those after it."""

    end: float = math.inf

    @classmethod
    def of_command(cls, seconds: float | None, started: float, links: int = 0) -> "Budget":
        if seconds is None:
            return cls()
        margin = _MARGIN_SECONDS + links * _MARGIN_A_LINK
        # When starting has eaten the time, a late model is better than an untrained one.
        return cls(max(started + seconds - margin, monotonic() + seconds / 3))

    @property
    def left(self) -> float:
        return max(0, self.end - monotonic())

    @property
    def limited(self) -> bool:
        return math.isfinite(self.end)

    def part(self, share: float) -> "Budget":
        """For a stage that starts now."""
        return Budget(monotonic() + share * self.left)
