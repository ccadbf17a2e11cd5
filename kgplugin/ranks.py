"""Whether torchrun has started this process as one of several."""

import os

from kgplugin_connectors.errors import UsageError


def is_one_of_several() -> bool:
    return {"RANK", "MASTER_ADDR"} <= os.environ.keys() and os.environ.get("WORLD_SIZE", "1") != "1"


def require_alone(verb: str) -> None:
    if is_one_of_several():
        raise UsageError(f"Only `train` works with several ranks. Start `{verb}` without torchrun.")
