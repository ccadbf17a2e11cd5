"""Finds nodes by their keys."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import neo4j

from kgplugin_connectors.errors import SourceError
from kgplugin_connectors.neo4j.identity import key_parts, key_text, label_and_key
from kgplugin_connectors.neo4j.session import quoted
from kgplugin_connectors.records import Key

_INTEGER = re.compile(r"-?[0-9]{1,19}")


def by_label(entities: Iterable[str]) -> dict[str, dict[str, str]]:
    """Each label's entities, by the text of their key."""
    wanted: dict[str, dict[str, str]] = defaultdict(dict)
    for entity in entities:
        if parts := label_and_key(entity):
            wanted[parts[0]][parts[1]] = entity
    return wanted


def lookup(label: str, keys: Mapping[str, Key]) -> str:
    """It suits an index and a scan alike, and gives one row, which the driver reads fast."""
    if label not in keys:
        raise SourceError(
            f"The graph's ids do not name nodes of this database (no key for {label!r}). "
            "Write to the database that was synced, or to a file with --to."
        )
    values = [f"n.{quoted(name)}" for name in keys[label].names()]
    match = f"(n:{quoted(label)}) WHERE" if label else "(n) WHERE labels(n) = [] AND"
    present = "".join(f" AND {value} IS NOT NULL" for value in values[1:])
    columns = ", ".join(f"collect({value})" for value in values)
    return f"MATCH {match} {values[0]} IN $firsts{present} RETURN collect(elementId(n)), {columns}"


def find(
    transaction: neo4j.ManagedTransaction, entities: Iterable[str], keys: Mapping[str, Key]
) -> dict[str, str]:
    """Of the entities that match exactly one node. Element ids hold within the transaction."""
    elements: dict[str, str] = {}
    for label, by_text in by_label(entities).items():
        statement, key = lookup(label, keys), keys[label]
        texts = {key_parts(text, key)[0] for text in by_text}
        numbers = [
            n for text in texts if _INTEGER.fullmatch(text) and -(2**63) <= (n := int(text)) < 2**63
        ]
        found, *columns = transaction.run(statement, firsts=[*texts, *numbers]).single(strict=True)
        spelt = [
            key_text(dict(zip(key.names(), row, strict=True)), key)
            for row in zip(*columns, strict=True)
        ]
        counts = Counter(spelt)
        elements |= {
            by_text[text]: element
            for text, element in zip(spelt, found, strict=True)
            if text in by_text and counts[text] == 1
        }
    return elements
