"""Shares `--time` out among the stages of a training."""

import math
from dataclasses import dataclass
from time import monotonic

_MARGIN_SECONDS = 1.5  # to save the model, and for the interpreter to start and stop


@dataclass(frozen=True)
class Budget:
    """What a stage does not use goes to those after it."""

    end: float = math.inf

    @classmethod
    def of_command(cls, seconds: float | None, started: float) -> "Budget":
        if seconds is None:
            return cls()
        # When starting has eaten the time, a late model is better than an untrained one.
        return cls(max(started + seconds - _MARGIN_SECONDS, monotonic() + seconds / 3))

    @property
    def left(self) -> float:
        return max(0, self.end - monotonic())

    @property
    def limited(self) -> bool:
        return math.isfinite(self.end)

    def part(self, share: float) -> "Budget":
        """For a stage that starts now."""
        return Budget(monotonic() + share * self.left)
