"""What the verbs return."""

from collections.abc import Sequence
from typing import Any

from kgplugin_connectors.errors import UsageError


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
    ) -> None:
        super().__init__(rows)
        self.columns, self.model, self.notes = list(columns), model, list(notes)

    def to_pandas(self) -> Any:
        try:
            import pandas
        except ImportError as error:
            raise UsageError("to_pandas() needs pandas. Run `pip install pandas`.") from error
        return pandas.DataFrame(list(self), columns=self.columns)
