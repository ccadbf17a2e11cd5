"""Gives each node the id `Label:key`, and takes such ids apart again."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from kgplugin_connectors.errors import SourceError, UsageError, suggestion
from kgplugin_connectors.records import Key

_UNKEYED = "?:"  # no label gives this prefix, since its "?" would be escaped

UNLABELLED = ""  # stands for the label of the nodes that have none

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
    return {label if sign else None: name for label, sign, name in parts}


def _named(option: str, rows: Sequence[Properties]) -> Key:
    """Commas join the properties of a composite key, unless one has that very name."""
    names = [name.strip() for name in option.split(",")]
    return Key(option if len(names) == 1 or any(option in row for row in rows) else names, "option")


def as_option(label: str, key: Key) -> str:
    return f"--key {label}={','.join(key.names())}"


def choose_keys(
    nodes: Sequence[Node],
    options: Mapping[str | None, str],
    constraints: Mapping[str, list[list[str]]],
    previous: Mapping[str, Key],
) -> dict[str, Key]:
    """Each label's key, where it has one. A node takes its id from the first label here."""
    members: dict[str, list[Properties]] = defaultdict(list)
    for node in nodes:
        for label in node.labels or [UNLABELLED]:
            members[label].append(node.properties)
    for named in options:
        if named is not None and named not in members:
            remedy = suggestion(named, members, "Write it as --key Label=property.")
            raise UsageError(f"--key names the label {named!r}, which no node has. {remedy}")
    general = (
        _named(options[None], [node.properties for node in nodes]) if None in options else None
    )
    for name in general.names() if general else ():
        if not any(name in node.properties for node in nodes):
            known = {name for node in nodes for name in node.properties}
            remedy = suggestion(name, known, "Name a property that identifies the nodes.")
            raise UsageError(f"--key names the property {name!r}, which no node has. {remedy}")

    keys = {}
    for label, rows in members.items():
        key = _named(options[label], rows) if label in options else previous.get(label)
        if (
            label not in options
            and general
            and any(key_text(row, general) is not None for row in rows)
        ):
            key = general
        if key and (fault := _fault(rows, key, gaps=True)):
            raise SourceError(
                f"The key {key.property!r} does not identify the {label or 'unlabelled'} nodes: "
                f"{fault}. Correct the data, or choose another key with --key {label}=PROPERTY."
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


def _detect(label: str, rows: list[Properties], constrained: list[list[str]]) -> Key | None:
    usual = ["id", f"{label.casefold()}id", "uuid", "name", "title"]

    def preference(name: str) -> tuple[int, str]:
        bare = name.casefold().replace("_", "")
        return usual.index(bare) if bare in usual else len(usual), name

    for names in sorted(constrained, key=lambda names: (len(names), preference(names[0]))):
        if not _fault(rows, key := Key(names if names[1:] else names[0], "constraint"), gaps=True):
            return key
    unique = sorted((n for n in rows[0] if not _fault(rows, Key(n, "guess"))), key=preference)
    if not unique:
        return None
    if preference(unique[0])[0] < len(usual):
        return Key(unique[0], "name")
    return Key(unique[0], "uniqueness" if len(unique) == 1 else "guess")


def _fault(rows: list[Properties], key: Key, gaps: bool = False) -> str | None:
    """Why it is no key, if it is not. With `gaps`, some of the nodes may lack it."""
    seen, names = set(), key.names()
    for row in rows:
        text = key_text(row, key)
        if text is None and gaps:
            continue
        if text is None:
            return "a node lacks it"
        for name in names:
            if type(row[name]) not in (str, int):
                return f"the value {row[name]!r} is neither text nor an integer"
        if text in seen:
            return f"several nodes have the value {text!r}"
        seen.add(text)
    return None if seen else "none of them has it"


def key_text(properties: Properties, key: Key) -> str | None:
    """What follows the label in an id; None if the node lacks the key, or a part of it."""
    if isinstance(key.property, str):
        return None if (value := properties.get(key.property)) is None else str(value)
    parts = [properties.get(name) for name in key.property]
    if None in parts:
        return None
    return ",".join(str(part).replace("%", "%25").replace(",", "%2C") for part in parts)


def key_parts(text: str, key: Key) -> list[str]:
    return [text] if isinstance(key.property, str) else list(map(unquote, text.split(",")))


def entity_ids(nodes: Sequence[Node], keys: Mapping[str, Key]) -> list[str]:
    places = {label: place for place, label in enumerate(keys)}
    prefixes = {
        label: label.replace("%", "%25").replace(":", "%3A").replace("?", "%3F") for label in keys
    }
    ids = []
    for node in nodes:
        keyed = [
            (places[label], f"{prefixes[label]}:{text}")
            for label in node.labels or [UNLABELLED]
            if label in keys and (text := key_text(node.properties, keys[label])) is not None
        ]
        if keyed:
            ids.append(min(keyed)[1])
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
