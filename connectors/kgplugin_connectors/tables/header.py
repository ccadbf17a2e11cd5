"""Finds what a table's columns hold, from their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_SUFFIX = "(id|name|label|entity|node|type)?"
HEAD = re.compile(f"(head|subject|subj|source|src|start|from|h|s|entity1|node1){_SUFFIX}")
TAIL = re.compile(f"(tail|object|obj|target|dst|destination|end|to|t|o|entity2|node2){_SUFFIX}")
_RELATION = re.compile(
    f"(relation|relationship|predicate|pred|rel|edge|property|r|p){_SUFFIX}|e?type|label"
)
_NODE = re.compile("(node|entity)?id|node|entity")
_NAMES, _TYPES = (
    ("name", "label", "title"),
    ("type", "types", "labels", "class", "category", "nodetype", "entitytype"),
)
_OWN_ID = re.compile(r".+[_ ](?i:id)|.*[a-z]I[dD]")
_IMPORT_ID = re.compile(r".*:(?:START_|END_)?ID(?:\((.+)\))?", re.IGNORECASE)


@dataclass(frozen=True)
class Roles:
    """`ids` places head, relation and tail; or head and tail; or a node's id."""

    ids: tuple[int, ...]
    name: int | None = None
    type: int | None = None


def bare(name: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", name.casefold()) or name


def id_space(heading: str) -> str | None:
    """In Neo4j's import files, :ID(Person) and :ID(Movie) may each have a node 1."""
    return found[1] if (found := _IMPORT_ID.fullmatch(heading)) else None


def roles_of(header: Sequence[str], names: Sequence[str] | None, pairs: bool) -> Roles | None:
    """By the given names, else the usual ones. With `pairs`, no column need hold the relation."""
    cells = list(map(bare, header))
    if names and set(wanted := list(map(bare, names))) <= set(cells):
        return Roles(tuple(map(cells.index, wanted)))
    head, relation, tail = (_one(role, cells) for role in (HEAD, _RELATION, TAIL))
    if not all(any(map(role.fullmatch, cells)) for role in (HEAD, TAIL)):
        return _node_roles(header, cells)
    if names or head is None or tail is None:
        return None
    if relation is not None:
        return Roles((head, relation, tail))
    return Roles((head, tail)) if pairs and not any(map(_RELATION.fullmatch, cells)) else None


def _one(role: re.Pattern[str], cells: list[str]) -> int | None:
    matches = [i for i, cell in enumerate(cells) if role.fullmatch(cell)]
    # Beside `source`, a column `source_type` describes the source rather than naming it.
    if len(matches) > 1:
        matches = [i for i in matches if not re.fullmatch(".+(type|name)|.*label", cells[i])]
    return matches[0] if len(matches) == 1 else None


def _node_roles(header: Sequence[str], cells: list[str]) -> Roles | None:
    declared = [
        i
        for i, heading in enumerate(header)
        if ":ID" in heading.upper() and _IMPORT_ID.fullmatch(heading)
    ]
    ids = declared or [i for i, cell in enumerate(cells) if _NODE.fullmatch(cell)]
    if not ids and "name" in cells:
        ids = [i for i, heading in enumerate(header) if _OWN_ID.fullmatch(heading)]
    # Neo4j's :LABEL is a type, and so is a label beside a name. Gephi's Label is the name.
    cells = ["labels" if h.upper() == ":LABEL" else c for h, c in zip(header, cells, strict=True)]
    name = next((cells.index(word) for word in _NAMES if word in cells), None)
    types = [*_TYPES, *["label"] * ("name" in cells)]
    kind = next((cells.index(word) for word in types if word in cells), None)
    if len(ids) != 1 or not (declared or name is not None or kind is not None):
        return None
    return Roles((ids[0],), name, kind)
