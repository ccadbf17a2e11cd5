"""What the verbs return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from kgplugin_connectors.errors import UsageError


@dataclass(frozen=True, slots=True)
class Node:
    """An entity, where it must be told from text."""

    id: str


@dataclass(frozen=True)
class Solutions:
    """A SPARQL result. A term is a mapping as in SPARQL's JSON format, or None if unbound.

    `ask` has one row if true and none if false. `construct` has subject, predicate and object.
    """

    form: Literal["rows", "ask", "construct"]
    variables: list[str]
    rows: list[tuple[dict[str, str] | None, ...]]
    model: str | None


class Report(dict[str, Any]):
    """Named figures."""


class Rows(list[dict[str, Any]]):
    """Rows as mappings, with the model that made them and any notes for the reader."""

    def __init__(
        self,
        rows: Sequence[dict[str, Any]],
        columns: Sequence[str],
        model: str | None = None,
        notes: Sequence[str] = (),
        query: str | None = None,
    ) -> None:
        super().__init__(rows)
        self.columns, self.model, self.notes = list(columns), model, list(notes)
        self.query = query  # that `ask` built

    def to_pandas(self) -> Any:
        try:
            import pandas
        except ImportError as error:
            raise UsageError("to_pandas() needs pandas. Run `pip install pandas`.") from error
        return pandas.DataFrame(list(self), columns=self.columns)
