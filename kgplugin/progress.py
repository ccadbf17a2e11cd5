"""What long jobs report while they run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Progress:
    stage: str
    done: float
    total: float | None = None
    note: str = ""  # changes only when there is news worth a line in a log


OnProgress: TypeAlias = Callable[[Progress], None]
