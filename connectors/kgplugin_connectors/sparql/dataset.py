"""Works out the pattern that matches a store's facts, and none of our own writes."""

import re
from dataclasses import dataclass
from typing import Protocol

from kgplugin_connectors.errors import SourceError, UsageError
from kgplugin_connectors.rdf.statements import OTHER_GRAPHS, OUR_WRITES
from kgplugin_connectors.records import DEFAULT_GRAPH, Batch, Graphs, Heeded, Skipped
from kgplugin_connectors.values import NAMESPACE

PREDICTIONS, MATERIALIZED = f"<{NAMESPACE}predictions>", f"<{NAMESPACE}materialized>"

_VIRTUOSO = "http://www.openlinksw.com/schemas/virtrdf#"
_VIRTUOSOS_OWN = re.compile(
    r"http://www\.openlinksw\.com/schemas/.*|http://www\.w3\.org/(ns/ldp|2002/07/owl)#"
    r"|https?://[^/]+/(sparql|DAV/?)|urn:(activitystreams-owl:map|core:services:sparql)"
)
_NOT_IN_IRIS = re.compile(r'[<>"{}|^`\\\x00-\x20]')
_PROLOGUE = re.compile(r"(?:\s+|#.*|(?:PREFIX\s+[^\s:]*:|BASE)\s*<[^>]*>)*+", re.IGNORECASE)


class Sparql(Protocol):
    def select(self, query: str) -> list[dict[str, str]]: ...

    def update(self, text: str) -> None: ...


def iri(text: str) -> str:
    if _NOT_IN_IRIS.search(text):
        raise SourceError(f"{text!r} is no valid IRI, so it cannot go into a query. Rename it.")
    return f"<{text}>"


@dataclass(frozen=True)
class Pattern:
    """Binds ?s ?p ?o. In `open_text`, NUL stands for the predicate, where it can be written in."""

    open_text: str
    prologue: str = ""

    def query(self, items: str, more: str = "", modifiers: str = "", predicate: str = "") -> str:
        written = predicate and "\0" in self.open_text and not _NOT_IN_IRIS.search(predicate)
        if predicate and not written:
            spelt = predicate.replace("\\", "\\\\").replace('"', '\\"')
            more += f' FILTER(STR(?p) = "{spelt}")'
        body = self.open_text.replace("\0", f"<{predicate}>" if written else "?p")
        return f"{self.prologue}\nSELECT {items} WHERE {{ {body} {more} }} {modifiers}"


def counted(store: Sparql, query: str) -> int:
    rows = store.select(query)
    if len(rows) != 1 or not rows[0].get("n", "").isdecimal():
        raise SourceError("The store gave no count, so no pull can be checked. Sync a dump of it.")
    return int(rows[0]["n"])


def named_graphs(store: Sparql) -> dict[str, int]:
    rows = store.select("SELECT ?g (COUNT(*) AS ?n) WHERE { GRAPH ?g { ?s ?p ?o } } GROUP BY ?g")
    return {row["g"]: int(row["n"]) for row in rows if "g" in row}


def shows_named_graphs(store: Sparql) -> bool:
    """Whether a pattern outside any GRAPH sees their union, as in Virtuoso, GraphDB or Neptune."""
    hidden = "SELECT ?s WHERE { GRAPH ?g { ?s ?p ?o } FILTER NOT EXISTS { ?s ?p ?o } } LIMIT 1"
    return not store.select(hidden)


def unwanted(names: dict[str, int], graphs: Graphs) -> dict[str, str]:
    """Why each of those graphs is not read that is not."""
    reasons = {name: OTHER_GRAPHS for name in names if not graphs.has(name)}
    if _VIRTUOSO in names:
        own = (n for n in names if _VIRTUOSOS_OWN.fullmatch(n) and n not in graphs.included)
        reasons |= dict.fromkeys(own, "statements of Virtuoso's own graphs")
    return reasons | {name: OUR_WRITES for name in names if name.startswith(NAMESPACE)}


def facts(store: Sparql, graphs: Graphs) -> tuple[Pattern, list[Batch]]:
    """One pattern, so that blank nodes keep their names; and a record of what it leaves out."""
    names = named_graphs(store)
    names |= {  # the list may have been cut short
        name: size
        for name in (*graphs.included, *graphs.excluded)
        if name not in (DEFAULT_GRAPH, *names)
        if (
            size := counted(
                store, f"SELECT (COUNT(*) AS ?n) WHERE {{ GRAPH {iri(name)} {{ ?s ?p ?o }} }}"
            )
        )
    }
    left_out = unwanted(names, graphs)
    record: list[Batch] = [Heeded("graph", name) for name in (DEFAULT_GRAPH, *names)]
    record += [Skipped(reason, names[name]) for name, reason in left_out.items()]
    if graphs.included:
        parts = [
            f"GRAPH {iri(name)} {{ ?s \0 ?o }}"
            for name in graphs.included
            if name in names.keys() - left_out
        ]
    else:
        tests = [
            f'!STRSTARTS(STR(?g), "{NAMESPACE}")',
            *(f"?g != {iri(name)}" for name, why in left_out.items() if why != OUR_WRITES),
        ]
        parts = [f"GRAPH ?g {{ ?s \0 ?o }} FILTER({' && '.join(tests)})"] if names else []
    if graphs.has(None):
        parts += _unnamed(store, names)
    text = " UNION ".join(f"{{ {part} }}" for part in parts)
    return Pattern(text or "?s \0 ?o FILTER(1 = 0)"), record


def _unnamed(store: Sparql, names: dict[str, int]) -> list[str]:
    if _VIRTUOSO in names:  # it has no unnamed graph
        return []
    if not names or not shows_named_graphs(store):
        return ["?s \0 ?o"]
    # A link that we materialized and a person then confirmed is there twice.
    confirmed = (
        f"{{ SELECT ?s ?p ?o WHERE {{ GRAPH {MATERIALIZED} {{ ?s ?p ?o }} ?s ?p ?o }} "
        "GROUP BY ?s ?p ?o HAVING (COUNT(*) > 1) } "
        f"GRAPH {MATERIALIZED} {{ ?s \0 ?o }} "
        f"FILTER NOT EXISTS {{ GRAPH ?h {{ ?s \0 ?o }} FILTER(?h != {MATERIALIZED}) }}"
    )
    alone = "?s \0 ?o FILTER NOT EXISTS { GRAPH ?h { ?s \0 ?o } }"
    return [alone, *[confirmed] * (MATERIALIZED[1:-1] in names)]


def chosen_by(store: Sparql, query: str) -> Pattern:
    """For the user's own SELECT of three variables."""
    start = found.end() if (found := _PROLOGUE.match(query)) else 0
    heading = re.match(
        r"SELECT\s+(?:DISTINCT|REDUCED)?(.*?)(?:WHERE\s*)?\{", query[start:], re.I | re.S
    )
    listed = (
        re.sub(r"\((?s:.*?)\bAS\s+([?$]\w+)\s*\)", r"\1", heading[1], flags=re.I) if heading else ""
    )
    names = re.fullmatch(r"\s*[?$](\w+)\s*[?$](\w+)\s*[?$](\w+)\s*", listed)
    if not names or "\0" in query:
        raise UsageError(
            "--query must be a SELECT that lists subject, predicate and object, as in "
            "SELECT ?s (:likes AS ?p) ?o WHERE { ... }. For FROM, write GRAPH."
        )
    renamed = " ".join(
        f"(?{old} AS ?kg_{new})" for old, new in zip(names.groups(), "spo", strict=True)
    )
    body = f"{{ SELECT {renamed} WHERE {{ {{ {query[start:]}\n}} }} }} "
    body += "BIND(?kg_s AS ?s) BIND(?kg_p AS ?p) BIND(?kg_o AS ?o)"
    _refuse_if_it_sees_guesses(store, query)
    return Pattern(body, query[:start])


def _refuse_if_it_sees_guesses(store: Sparql, query: str) -> None:
    if "urn:kgplugin:materialized" in query:
        return
    if not store.select(f"SELECT ?s WHERE {{ GRAPH {MATERIALIZED} {{ ?s ?p ?o }} }} LIMIT 1"):
        return
    in_any_graph = re.search(r"\bGRAPH\s*[?$]", query, re.IGNORECASE)
    in_no_graph = not re.search(r"\bGRAPH\b", query, re.IGNORECASE)
    if in_any_graph or (in_no_graph and shows_named_graphs(store)):
        raise UsageError(
            "The store holds links that kgplugin materialized, and --query would read them as "
            f"facts. Name your graphs with GRAPH <...>, or leave out {MATERIALIZED} in the query."
        )
