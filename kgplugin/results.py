"""What the verbs return."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Literal

from kgplugin_connectors.errors import UsageError

_MOST_SHOWN = 50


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

    def _repr_html_(self) -> str:
        rows = (f"<tr><th>{escape(name)}</th><td>{_html(v)}</td></tr>" for name, v in self.items())
        return f"<table>{''.join(rows)}</table>"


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

    def _repr_html_(self) -> str:
        header = "".join(f"<th>{escape(name)}</th>" for name in self.columns)
        lines = (
            "".join(f"<td>{_html(row.get(name))}</td>" for name in self.columns)
            for row in self[:_MOST_SHOWN]
        )
        more = [f"And {len(self) - _MOST_SHOWN:,} more rows."] * (len(self) > _MOST_SHOWN)
        notes = [*filter(None, [self.query]), *more, *self.notes]
        body = "".join(f"<tr>{line}</tr>" for line in (header, *lines))
        return f"<table>{body}</table>" + "".join(f"<p>{escape(note)}</p>" for note in notes)

    def to_pandas(self) -> Any:
        try:
            import pandas
        except ImportError as error:
            raise UsageError("to_pandas() needs pandas. Run `pip install pandas`.") from error
        return pandas.DataFrame(list(self), columns=self.columns)


def _html(value: Any) -> str:
    """For a notebook."""
    match value:
        case Report() | Rows():
            return value._repr_html_()
        case float():
            return f"{value:.4g}" if abs(value) < 1000 else repr(value)
        case list():
            return "<br>".join(map(_html, value[:_MOST_SHOWN])) + "<br>…" * (
                len(value) > _MOST_SHOWN
            )
        case dict():
            return ", ".join(f"{_html(key)}: {_html(item)}" for key, item in value.items())
    # Jupyter would take the text between two dollars for mathematics.
    return "" if value is None else escape(str(value)).replace("$", "<span>$</span>")
