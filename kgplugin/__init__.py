"""Link prediction and query answering for graph databases. Start with `Workspace`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kgplugin_connectors.errors import (
    Error,
    QueryError,
    SourceError,
    UnknownNameError,
    UsageError,
    WorkspaceError,
)

if TYPE_CHECKING:
    from kgplugin.models.scorers import Scorer, dot, euclidean, manhattan, register
    from kgplugin.results import Node, Report, Rows, Solutions
    from kgplugin.workspace import Workspace

__all__ = [
    "Error",
    "Node",
    "QueryError",
    "Report",
    "Rows",
    "Scorer",
    "Solutions",
    "SourceError",
    "UnknownNameError",
    "UsageError",
    "Workspace",
    "WorkspaceError",
    "dot",
    "euclidean",
    "manhattan",
    "register",
]

# Loaded on first use, so that `kgplugin --help` starts at once.
_LAZY = {
    "Workspace": "workspace",
    **dict.fromkeys(["Node", "Report", "Rows", "Solutions"], "results"),
    **dict.fromkeys(["Scorer", "dot", "euclidean", "manhattan", "register"], "models.scorers"),
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'kgplugin' has no attribute {name!r}")
    return getattr(import_module(f"kgplugin.{_LAZY[name]}"), name)
