"""The kinds of model, and what each is made of."""

from dataclasses import fields
from typing import Any

from kgplugin.models.networks.kinds import CHOSEN_BY_US, NETWORKS
from kgplugin.models.scorers import SCORERS, scorer_class
from kgplugin.models.scorers.base import Scorer, installed, is_users
from kgplugin_connectors.errors import UsageError, suggestion

BUILT_IN = ["auto", "rules", *SCORERS, *NETWORKS]
INDUCTIVE = ["auto", "rules", *(kind for kind, its in NETWORKS.items() if its.scores_new_entities)]
FOR_NEW_ENTITIES = (
    f"Train it again, or use a kind that scores new entities at once: {', '.join(INDUCTIVE)}."
)
KIND_COLUMNS = ["kind", "family", "new_entities", "settings", "about"]
_BLENDS = {
    "auto": "ComplEx and rules, blended by a ranker.",
    "rules": "Path rules and rules with constants.",
}


def all_kinds() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *SCORERS, *installed()]))


def trained_in(kind: str) -> str | None:
    """The kind of embedding or network that a kind of model has."""
    if kind not in BUILT_IN and kind not in all_kinds():
        remedy = suggestion(kind, all_kinds(), "`kgplugin models --kinds` lists them.")
        raise UsageError(f"There is no model kind {kind!r}. {remedy}")
    return {"auto": "complex", "rules": None}.get(kind, kind)


def own_settings(kind: str) -> list[str]:
    return [each.name for each in fields(NETWORKS[kind]) if each.name not in CHOSEN_BY_US]


def kind_row(kind: str) -> dict[str, Any]:
    settings: list[str] = []
    if kind in _BLENDS:
        family, about = "rules", _BLENDS[kind]
    elif kind in NETWORKS:
        family, about = NETWORKS[kind].family, NETWORKS[kind].__doc__ or ""
        settings = own_settings(kind)
    else:
        try:
            scorer = scorer_class(kind)
            family = Scorer.family if is_users(kind) else scorer.family
            about, settings = scorer.__doc__ or "", [*scorer.settings()]
        except UsageError as error:  # another package's fault must not hide the other kinds
            family, about = Scorer.family, str(error)
    row = kind, family, kind in INDUCTIVE, settings, about.partition("\n")[0]
    return dict(zip(KIND_COLUMNS, row, strict=True))
