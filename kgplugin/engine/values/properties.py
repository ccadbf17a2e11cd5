"""What Cypher reads off nodes and relationships: properties, labels and ends."""

import json
from typing import Any

import numpy as np

from kgplugin.algebra.reader import unsupported
from kgplugin.arrays import Ints, contains, matches
from kgplugin.engine.values import columns as kinds
from kgplugin.engine.values.columns import LIST, MAP, NULL, Values, booleans, strings
from kgplugin.engine.values.functions import Context
from kgplugin.engine.values.lexicon import Lexicon
from kgplugin_connectors.errors import QueryError

_TIME_PARTS = ("year", "month", "day", "hour", "minute", "second")


def _entities(lexicon: Lexicon, holder: Values) -> Ints:
    terms = lexicon.numbered(holder)
    return np.where(terms < lexicon.terms.entities, terms, NULL)


def _of_nodes(lexicon: Lexicon, holder: Values, key: str) -> Ints:
    """Several values, as RDF allows, make a list. `id` is the id, unless it is a property."""
    terms, found = lexicon.terms, np.full(len(holder), NULL)
    if (code := terms.names.lookup("properties", key)) is None:
        return (
            lexicon.numbered(strings(holder.text, holder.are(kinds.NODE))) if key == "id" else found
        )
    rows = terms.graph.rows_of("literals", code)
    holders = terms.graph.tables["literals"]["entity"][rows]
    owners, places = matches(holders, _entities(lexicon, holder).astype(holders.dtype))
    found[owners] = held = terms.of_literals[rows][places]
    several = np.flatnonzero(np.bincount(owners) > 1)
    listed = contains(several, owners)
    found[several] = lexicon.containers(
        LIST, several.searchsorted(owners[listed]), held[listed], len(several)
    )
    return found


def _of_edges(lexicon: Lexicon, edges: Ints, key: str | None) -> Ints:
    """One property, or the map of all."""
    texts = lexicon.edges.properties(edges).dictionary_encode()
    maps: list[dict[str, Any]] = [json.loads(text or "{}") for text in texts.dictionary.to_pylist()]
    held = lexicon.of_json([each if key is None else each.get(key) for each in maps])
    return held[np.asarray(texts.indices, np.int64)]


def property_of(context: Context, holder: Values, key: Values) -> Values:
    """Of a node, a relationship, a map, or a date."""
    lexicon, found = context.lexicon, np.full(len(holder), NULL)
    readable = kinds.NODE | kinds.EDGE | MAP | kinds.TEMPORAL | kinds.UNBOUND
    context.fault(~holder.are(readable), "this value has no properties. Use a node or a map.")
    keys, holders = lexicon.numbered(key), lexicon.numbered(holder)
    for term in np.unique(keys[key.are(kinds.TEXT)]).tolist():
        name, asked = lexicon.plain(np.array([term]))[0], keys == term
        if len(rows := np.flatnonzero(asked & holder.are(kinds.NODE))):
            found[rows] = _of_nodes(lexicon, holder.take(rows), name)
        if (edges := asked & holder.are(kinds.EDGE)).any():
            found[edges] = _of_edges(lexicon, holders[edges], name)
        if (maps := asked & holder.are(MAP)).any():
            owners, items = lexicon.items(holder.only(maps), MAP)
            found[owners[::2][items[::2] == term]] = items[1::2][items[::2] == term]
        if (times := asked & holder.are(kinds.TEMPORAL)).any():
            found[times] = _of_times(context, holder.only(times), name)[times]
    return lexicon.values(found)


def _of_times(context: Context, times: Values, part: str) -> Ints:
    if part not in _TIME_PARTS:
        raise QueryError(unsupported(f"The part {part!r}", f"Use {', '.join(_TIME_PARTS)}."))
    spelt = strings(times.text, times.are(kinds.TEMPORAL)), strings(times.tag)
    read = context.plainly(lambda *literal: getattr(kinds.moment(*literal), part), *spelt)
    return context.lexicon.numbered(read)


def properties_of(context: Context, holder: Values) -> Values:
    lexicon, graph = context.lexicon, context.lexicon.terms.graph
    terms = lexicon.numbered(holder)
    found, edges = np.where(holder.are(MAP), terms, NULL), holder.are(kinds.EDGE)
    found[edges] = _of_edges(lexicon, terms[edges], None)
    if len(rows := np.flatnonzero(holder.are(kinds.NODE))):
        names, nodes = graph.properties.all, holder.take(rows)
        held = np.array([_of_nodes(lexicon, nodes, name) for name in names], np.int64)
        owners, keys = np.nonzero(held.reshape(len(names), len(rows)).T != NULL)
        pairs = np.column_stack(
            [lexicon.of_python(names)[keys], held[keys, owners] if names else keys]
        )
        found[rows] = lexicon.containers(MAP, owners.repeat(2), pairs.ravel(), len(rows))
    return lexicon.values(found)


def labelled(context: Context, holder: Values, label: Values) -> Values:
    lexicon, terms, found = context.lexicon, context.lexicon.terms, np.zeros(len(holder), bool)
    for name in label.text[:1].to_pylist():
        if (code := terms.names.lookup("types", name)) is not None:
            found = np.append(terms.graph.of_type(code), False)[_entities(lexicon, holder)]
        if (edges := holder.are(kinds.EDGE)).any():
            relations = lexicon.edges.links(lexicon.numbered(holder)[edges])[:, 1]
            found[edges] = relations == terms.names.lookup("relations", name)
    return booleans(found, holder.are(kinds.NODE | kinds.EDGE))


def labels_of(context: Context, node: Values) -> Values:
    lexicon, graph = context.lexicon, context.lexicon.terms.graph
    members, order = (
        graph.tables["memberships"],
        np.argsort(graph.tables["memberships"]["entity"], kind="stable"),
    )
    owners, places = matches(members["entity"][order], _entities(lexicon, node))
    labels = lexicon.numbered(strings(graph.types.texts))[members["type"][order[places]]]
    lists = lexicon.containers(LIST, owners, labels, len(node))
    return lexicon.values(lists).only(node.are(kinds.NODE))


def part_of_edge(context: Context, edge: Values, *, part: int) -> Values:
    """Its start, type or end."""
    lexicon, valid, found = context.lexicon, edge.are(kinds.EDGE), np.full(len(edge), NULL)
    context.fault(~edge.are(kinds.EDGE | kinds.UNBOUND), "this takes a relationship. Give one.")
    codes = lexicon.edges.links(lexicon.numbered(edge)[valid])[:, part]
    types = lexicon.terms.graph.relations.texts
    found[valid] = lexicon.numbered(strings(types.take(codes))) if part == 1 else codes
    return lexicon.values(found)


def edges_of(context: Context, chain: Values) -> Values:
    lexicon = context.lexicon
    owners, edges = lexicon.edges.unchained(lexicon.numbered(chain))
    return lexicon.values(lexicon.containers(LIST, owners, edges, len(chain)))


def path_of(context: Context, start: Values, *spans: Values) -> Values:
    """Nodes alternate with the edges of the spans, each of which is an edge or a chain."""
    lexicon, rows = context.lexicon, np.arange(len(start))
    ends = lexicon.numbered(start).copy()
    owners, items = [rows], [ends.copy()]
    for span in spans:
        holders, edges = lexicon.edges.unchained(lexicon.numbered(span))
        places = np.arange(len(holders)) - holders.searchsorted(holders)
        for place in range(int(places.max(initial=-1)) + 1):
            moving, taken = holders[places == place], edges[places == place]
            ends[moving] = lexicon.edges.links(taken)[:, ::2].sum(axis=1) - ends[moving]
            owners += [moving, moving]
            items += [taken, ends[moving]]
    order = np.argsort(holders := np.concatenate(owners), kind="stable")
    paths = lexicon.containers(kinds.PATH, holders[order], np.concatenate(items)[order], len(rows))
    return lexicon.values(paths)
