"""Gives each node the id `Label:key`, and takes such ids apart again."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from kgplugin_connectors.errors import SourceError, UsageError, suggestion
from kgplugin_connectors.records import Key

_UNKEYED = "?:"  # no label gives this prefix, since its "?" would be escaped

Properties: TypeAlias = Mapping[str, Any]


class Node(NamedTuple):
    element: str
    labels: list[str]
    properties: Properties


def parse_key_options(options: Sequence[str]) -> dict[str | None, str]:
    """`Label=property` names one label's key; a bare property, that of every label that has it."""
    parts = [option.rpartition("=") for option in options]
    if not all(name for *_, name in parts):
        raise UsageError("--key needs a property, as in --key Person=name.")
    return {label or None: name for label, _, name in parts}


def choose_keys(
    nodes: Sequence[Node],
    options: Mapping[str | None, str],
    constraints: Mapping[str, list[str]],
    previous: Mapping[str, Key],
) -> dict[str, Key]:
    """Each label's key, where it has one. A node takes its id from the first label here."""
    members: dict[str, list[Properties]] = defaultdict(list)
    for node in nodes:
        for label in node.labels:
            members[label].append(node.properties)
    for named in options:
        if named is not None and named not in members:
            remedy = suggestion(named, members, "Write it as --key Label=property.")
            raise UsageError(f"--key names the label {named!r}, which no node has. {remedy}")
    general = options.get(None)
    if general and not any(general in node.properties for node in nodes):
        known = {name for node in nodes for name in node.properties}
        remedy = suggestion(general, known, "Name a property that identifies the nodes.")
        raise UsageError(f"--key names the property {general!r}, which no node has. {remedy}")

    keys = {}
    for label, rows in members.items():
        option = options.get(label)
        if option is None and general and any(general in row for row in rows):
            option = general
        key = Key(option, "option") if option else previous.get(label)
        if key and (fault := _fault(rows, key.property, gaps=True)):
            raise SourceError(
                f"The key {key.property!r} does not identify the {label} nodes: {fault}. "
                f"Correct the data, or choose another key with --key {label}=PROPERTY."
            )
        if key is None or key.chosen_by == "guess":
            detected = _detect(label, rows, constraints.get(label, []))
            # A guess stays, so that ids do, but it can turn out to be sound.
            key = (
                detected if key is None or (detected and detected.property == key.property) else key
            )
        if key:
            keys[label] = key

    earlier = list(previous)

    def precedence(label: str) -> tuple[int, bool, int, str]:
        place = earlier.index(label) if label in previous else len(earlier)
        declared = keys[label].chosen_by in ("option", "constraint")
        return place, not declared, -len(members[label]), label

    return {label: keys[label] for label in sorted(keys, key=precedence)}


def _detect(label: str, rows: list[Properties], constrained: list[str]) -> Key | None:
    usual = ["id", f"{label.casefold()}id", "uuid", "name", "title"]

    def preference(name: str) -> tuple[int, str]:
        bare = name.casefold().replace("_", "")
        return usual.index(bare) if bare in usual else len(usual), name

    for name in sorted(constrained, key=preference):
        if not _fault(rows, name, gaps=True):
            return Key(name, "constraint")
    unique = sorted((name for name in rows[0] if not _fault(rows, name)), key=preference)
    if not unique:
        return None
    if preference(unique[0])[0] < len(usual):
        return Key(unique[0], "name")
    return Key(unique[0], "uniqueness" if len(unique) == 1 else "guess")


def _fault(rows: list[Properties], name: str, gaps: bool = False) -> str | None:
    """Why a property is no key, if it is not. With `gaps`, some of the nodes may lack it."""
    seen = set()
    for row in rows:
        value = row.get(name)
        if value is None and gaps:
            continue
        if value is None:
            return "a node lacks it"
        if type(value) not in (str, int):
            return f"the value {value!r} is neither text nor an integer"
        if str(value) in seen:
            return f"several nodes have the value {str(value)!r}"
        seen.add(str(value))
    return None if seen else "none of them has it"


def entity_ids(nodes: Sequence[Node], keys: Mapping[str, Key]) -> list[str]:
    places = {label: place for place, label in enumerate(keys)}
    prefixes = {
        label: label.replace("%", "%25").replace(":", "%3A").replace("?", "%3F") for label in keys
    }
    ids = []
    for node in nodes:
        keyed = [
            label
            for label in node.labels
            if label in keys and keys[label].property in node.properties
        ]
        if keyed:
            label = min(keyed, key=places.__getitem__)
            ids.append(f"{prefixes[label]}:{node.properties[keys[label].property]}")
        else:
            ids.append(_UNKEYED + node.element)
    return ids


def keyless(nodes: Sequence[Node], ids: Sequence[str]) -> Counter[str]:
    """How many nodes have no key, by label."""
    lacking = (node for node, id_ in zip(nodes, ids, strict=True) if id_.startswith(_UNKEYED))
    return Counter(min(node.labels, default="unlabelled") for node in lacking)


def label_and_key(entity: str) -> tuple[str, str] | None:
    """None for a node without a key, whose element id may mean another node by now."""
    if entity.startswith(_UNKEYED):
        return None
    label, _, text = entity.partition(":")
    return unquote(label), text
