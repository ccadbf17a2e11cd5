"""The kinds of model, and what each is made of."""

from kgplugin.models.networks.kinds import NETWORKS
from kgplugin.models.scorers import SCORERS
from kgplugin_connectors.errors import UsageError, suggestion

KINDS = ["auto", "rules", *SCORERS, *NETWORKS]
INDUCTIVE = ["auto", "rules", *(kind for kind, its in NETWORKS.items() if its.scores_new_entities)]
FOR_NEW_ENTITIES = (
    f"Train it again, or use a kind that scores new entities at once: {', '.join(INDUCTIVE)}."
)


def trained_in(kind: str) -> str | None:
    """The kind of embedding or network that a kind of model has."""
    if kind not in KINDS:
        remedy = suggestion(kind, KINDS, f"Choose one of {', '.join(KINDS)}.")
        raise UsageError(f"There is no model kind {kind!r}. {remedy}")
    return {"auto": "complex", "rules": None}.get(kind, kind)
