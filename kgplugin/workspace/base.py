"""What every verb has: the folder, and errors that explain themselves."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

from kgplugin.graph.snapshot import Snapshot
from kgplugin.progress import OnProgress
from kgplugin.storage.home import Home
from kgplugin_connectors.errors import WorkspaceError
from kgplugin_connectors.files import user_path

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Several: TypeAlias = str | Sequence[str] | None
Place: TypeAlias = str | os.PathLike[str]


def verb(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(method)
    def explained(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return method(*args, **kwargs)
        except OSError as error:
            raise WorkspaceError(
                f"A file could not be used: {error}. Check its permissions and the free space."
            ) from error

    return explained


def present(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


class Base:
    def __init__(self, path: Place | None = None, on_progress: OnProgress = lambda _: None) -> None:
        path = path or os.environ.get("KGPLUGIN_WORKSPACE") or ".kgplugin"
        self.path = user_path(path).absolute()
        self._home, self._on_progress = Home(self.path), on_progress

    @property
    @verb
    def graph(self) -> Snapshot:
        return self._home.open_graph().graph

    @property
    @verb
    def has_graph(self) -> bool:
        return self._home.catalog.current().snapshot is not None

    @property
    @verb
    def version(self) -> str:
        """Changes with the snapshot, with any model, the default, rejections and lessons."""
        contents = self._home.catalog.current()
        state = contents.snapshot, contents.models, contents.default_model, contents.rejected
        return hashlib.sha256(repr((*state, contents.lessons)).encode()).hexdigest()[:12]
