"""The errors that users can act on. Each message gives the cause, then the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """The root of every error that kgplugin raises on purpose."""


class UsageError(Error):
    """An argument or setting makes no sense."""


class SourceError(Error):
    """A store or file cannot be read or written."""


class RefusedError(SourceError):
    """An HTTP status that will not change for this request."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class PartlyWrittenError(SourceError):
    """A write failed after it may have changed the store. Its run can be resumed or undone."""


class UnknownNameError(Error):
    """An entity, relation, type or model is not known, or its name is ambiguous."""

    def __init__(self, message: str, kind: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind  # "entities", "relations" and so on, if one of them is missing


class QueryError(Error):
    """A query is malformed, unsupported or too costly."""


class WorkspaceError(Error):
    """The workspace does not hold what the command needs."""


def suggestion(name: str, known: Iterable[str], otherwise: str) -> str:
    """A remedy that lists the known names nearest to a misspelt one, whatever their case."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), by_folded, n=3)
    if not close:
        return otherwise
    return "Did you mean " + " or ".join(repr(by_folded[match]) for match in close) + "?"
