"""Tables of variable bindings, each row with its score and evidence."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kgplugin.arrays import Bools, Doubles, Ints, row_keys, run_starts
from kgplugin_connectors.errors import QueryError

MOST_ROWS = 5_000_000

# The evidence for one link pattern. `relation` is -1 where no edge was used.
EDGE = np.dtype(
    [("head", "i4"), ("relation", "i4"), ("tail", "i4"), ("row", "i4"), ("score", "f4")]
)
Edges: TypeAlias = NDArray[np.void]


def check_size(rows: int) -> None:
    if rows > MOST_ROWS:
        raise QueryError(
            f"The query joins {rows:,} rows, and the limit is {MOST_ROWS:,}. "
            "Narrow it with a constant or a type."
        )


@dataclass(frozen=True)
class Bindings:
    columns: dict[str, Ints]
    scores: Doubles
    evidence: Edges  # [rows, link patterns]

    @classmethod
    def unit(cls, slots: int) -> "Bindings":
        evidence = np.zeros((1, slots), EDGE)
        evidence["relation"] = -1
        return cls({}, np.ones(1), evidence)

    @classmethod
    def stack(cls, tables: list["Bindings"]) -> "Bindings":
        """Their rows, with the columns that all of them have."""
        if len(tables) == 1:
            return tables[0]
        names = [name for name in tables[0].columns if all(name in t.columns for t in tables)]
        return cls(
            {name: np.concatenate([table.columns[name] for table in tables]) for name in names},
            np.concatenate([table.scores for table in tables]),
            np.concatenate([table.evidence for table in tables]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Ints | Bools) -> "Bindings":
        """A copy, which the caller may change."""
        columns = {name: terms[rows] for name, terms in self.columns.items()}
        return Bindings(columns, self.scores[rows], self.evidence[rows])

    def bind(self, name: str, terms: Ints) -> "Bindings":
        return replace(self, columns=self.columns | {name: terms})

    def groups(self, names: set[str]) -> tuple[Ints, Bools]:
        """An order that groups the rows by value, best first; and where each group starts."""
        shared = [terms for name, terms in self.columns.items() if name in names]
        keys = row_keys(shared) if shared else np.zeros(len(self), np.int64)
        order = np.lexsort((-self.scores, keys))
        return order, run_starts(keys[order])

    def best(self, names: set[str], beam: int | None) -> "Bindings":
        """The best row for each value of the names: all certain ones, and `beam` of the others."""
        order, first = self.groups(names)
        rows = order[first]
        rows = rows[np.argsort(-self.scores[rows], kind="stable")]
        certain = int((self.scores[rows] == 1).sum())
        return self.take(rows if beam is None else rows[: certain + beam])
