"""Seeded random graphs and SPARQL queries, answered by kgplugin and by Oxigraph."""

import random
from collections import Counter

import pyoxigraph as ox

from kgplugin import Workspace
from w3c import facts_of, rdf_rows, solutions

PREFIX = "PREFIX : <http://x/> PREFIX xsd: <http://www.w3.org/2001/XMLSchema#> "
ENTITIES = [":e0", ":e1", ":e2", ":e3", ":T"]
NUMBERS = ["0", "1", "2", "-3", "2.5", "0.1", "1.5e0", "2e0"]
TEXTS = ['"a"', '"Ab"', '"ab c"', '""', '"a"@en', '"ab"@en', '"b"@fr', '"é1"', '"2"']
OTHERS = ["true", "false", '"2020-01-02"^^xsd:date', '"2021-03-04"^^xsd:date', '"x"^^:odd']
VARIABLES = ["?a", "?b", "?c", "?d"]
UNARY = (
    "STR LANG DATATYPE STRLEN UCASE LCASE ABS CEIL FLOOR ROUND isIRI isLiteral isNumeric isBlank "
    "YEAR MONTH ENCODE_FOR_URI xsd:integer xsd:double xsd:string xsd:boolean xsd:decimal ! -"
)
BINARY = "CONTAINS STRSTARTS STRENDS STRBEFORE STRAFTER CONCAT sameTerm COALESCE"


def graph(rng):
    statements = [":e0 :r :e1"]
    for _ in range(rng.randint(15, 35)):
        statements.append(
            rng.choice(ENTITIES)
            + rng.choice(
                [
                    f" :r {rng.choice(ENTITIES)}",
                    f" :s {rng.choice(ENTITIES + NUMBERS[:2])}",
                    f" :n {rng.choice(NUMBERS)}",
                    f" :v {rng.choice(NUMBERS + TEXTS + TEXTS + OTHERS)}",
                    f" a {rng.choice([':T', ':U'])}",
                ]
            )
        )
    return PREFIX + " . ".join(statements) + " ."


class Queries:
    def __init__(self, rng):
        self.rng, self.pick, self.names = rng, rng.choice, 0
        # Oxigraph gives a pair once however many alternatives join it, where the standard counts each.
        self.distinct = rng.random() < 0.4

    def one_of(self, *makers):
        return self.pick(makers)()

    def fresh(self):
        self.names += 1
        return f"?v{self.names}"

    def path(self, depth):
        if depth == 0 or self.rng.random() < 0.55:
            return self.pick([":r", ":r", ":s", ":s", "a"])
        forms = ["^({})", "({}/{})", "({})*", "({})+", "({})?"]
        forms += ["({}|{})", "!(:r|:v)", "!(:n|^:s)"] * self.distinct
        return self.pick(forms).format(self.path(depth - 1), self.path(depth - 1))

    def triple(self):
        node = self.pick(VARIABLES * 3 + ENTITIES[:2])
        return self.one_of(
            lambda: f"{node} {self.path(2)} {self.pick(VARIABLES * 3 + ENTITIES)} .",
            lambda: f"{node} {self.path(0)} {self.pick([*VARIABLES, '[]', '[ :r ?b ]'])} .",
            lambda: (
                f"{node} {self.pick([':v', ':n'])} {self.pick(VARIABLES * 4 + ['1', TEXTS[4]])} ."
            ),
            lambda: (
                f"{node} {self.pick([':r', ':s', '?d'])} ?b{self.pick(['', ', ?c', '; :v ?c'])} ."
            ),
        )

    def value(self, depth):
        if depth == 0 or self.rng.random() < 0.3:
            return self.pick(VARIABLES * 12 + NUMBERS + TEXTS + OTHERS + ENTITIES[:2])
        one, two = self.value(depth - 1), self.value(depth - 1)
        return self.one_of(
            lambda: f"({self.pick(UNARY.split())}({one}))",
            lambda: f"{self.pick(BINARY.split())}({one}, {two})",
            lambda: f"({one} {self.pick('+-*')} {two})",
            lambda: f"({self.condition(depth - 1)})",
            lambda: f"IF({self.condition(depth - 1)}, {one}, {two})",
            lambda: self.pick(
                ["SUBSTR({}, 2)", "SUBSTR({}, 1, 1)", 'REPLACE({}, "(a)", "$1$1", "i")', "({} / 4)"]
            ).format(one),
        )

    def condition(self, depth):
        one, two = self.value(depth), self.value(max(0, depth - 1))
        makers = [
            lambda: f"{one} {self.pick(['=', '!=', '<', '>=', '>', '<='])} {two}",
            lambda: f"{one} {self.pick(['=', '!='])} {two}",
            lambda: f"{self.pick(['', '!'])}BOUND({self.pick(VARIABLES)})",
            lambda: f"{one} {self.pick(['IN', 'NOT IN'])} ({two}, 1, :e1)",
            lambda: self.pick(['REGEX({}, "^a", "i")', 'LANGMATCHES(LANG({}), "EN")', "{}"]).format(
                one
            ),
        ]
        if depth:
            inner = self.condition(depth - 1), self.condition(depth - 1)
            makers += [
                lambda: f"({inner[0]}) {self.pick(['&&', '||', '||'])} ({inner[1]})",
                lambda: f"{self.pick(['', 'NOT '])}EXISTS {{ {self.triple()} }}",
            ]
        return self.one_of(*makers)

    def values(self):
        names, cells = self.rng.sample(VARIABLES, self.pick([1, 2])), [*ENTITIES, "UNDEF", "1"]
        rows = (" ".join(self.pick(cells) for _ in names) for _ in range(self.pick([1, 2, 4])))
        return f"VALUES ({' '.join(names)}) {{ {' '.join(f'({row})' for row in rows)} }}"

    def group(self, depth):
        parts = [self.triple()]
        for _ in range(self.pick([0, 1, 1, 2]) if depth else self.pick([0, 0, 1])):
            makers = [self.triple, lambda: f"FILTER({self.condition(self.pick([0, 1]))})"]
            if depth:
                inner = self.group(depth - 1)
                makers += [
                    lambda inner=inner: (
                        f"{self.pick(['OPTIONAL', 'OPTIONAL', 'MINUS', ''])} {inner}"
                    ),
                    lambda inner=inner: f"OPTIONAL {inner}",
                    lambda inner=inner: f"{inner} UNION {self.group(depth - 1)}",
                    lambda: f"FILTER {self.pick(['', 'NOT'])} EXISTS {self.group(0)}",
                    lambda: f"BIND({self.value(2)} AS {self.fresh()})",
                    lambda inner=inner: f"{{ SELECT DISTINCT ?a ?b {inner} }}",
                    self.values,
                ]
            parts.insert(self.pick([len(parts)] * 4 + [0]), self.one_of(*makers))
        return f"{{ {' '.join(parts)} }}"

    def query(self):
        """And whether the order of its rows is defined."""
        form, distinct = self.rng.random(), "DISTINCT" * self.distinct
        if form < 0.05:
            return f"ASK {self.group(2)}", False
        if form < 0.1:
            return f"CONSTRUCT {{ ?a :x ?b . ?c :y 1 }} WHERE {self.group(2)}", False
        if form < 0.3:
            self.distinct = False
            key, unique = self.pick(["", "?a", "?a ?b"]), self.pick(["", "DISTINCT "])
            aggregate = self.pick(
                [
                    "COUNT(*)",
                    f"COUNT({unique}?c)",
                    f"STRLEN(GROUP_CONCAT({unique}STR(?n); SEPARATOR='--'))",
                    *(f"{name}({unique}?n)" for name in ("SUM", "AVG")),
                    *(f"xsd:double({name}(?n))" for name in ("MIN", "MAX")),
                ]
            )
            ending = f"GROUP BY {key}" * bool(key) + self.pick(["", " HAVING (COUNT(*) > 1)"])
            return (
                f"SELECT {key} ({aggregate} AS ?x) {{ ?a :n ?n {self.group(1)} }} {ending}",
                False,
            )
        if form < 0.4:
            order = self.pick(["?k DESC(?e)", "DESC(?k) ?e", "?e (0 - ?k)"])
            body = f"?e :r ?a {self.group(1)} OPTIONAL {{ ?a :n ?n }} BIND(xsd:double(?n) AS ?k)"
            ending = self.pick(["", "LIMIT 3", "OFFSET 2 LIMIT 4"])
            return f"SELECT {distinct} ?e ?k {{ {body} }} ORDER BY {order} {ending}", True
        if form < 0.55:
            body = f"?c :v ?a . ?d {self.pick([':v', ':n'])} ?b"
            return f"SELECT ?a ?b ({self.value(2)} AS ?x) {{ {body} }}", False
        columns = self.pick(["*", "*", "?a", "?c ?b"])
        return f"SELECT {distinct} {columns} {self.group(2)}", False


def _comparable(rows, ordered):
    """Numbers by their value to 12 digits, since stores spell them differently."""

    def cell(term):
        kind = getattr(term, "datatype", None)
        if kind and kind.value.rpartition("#")[2] in ("decimal", "double"):
            return f"{float(term.value) + 0:.12g}^^{kind.value}"
        return str(term)

    if isinstance(rows, bool):
        return rows
    listed = [tuple(sorted((name, cell(term)) for name, term in row.items())) for row in rows]
    return listed if ordered else Counter(listed)


def comparisons(seed, count, scratch):
    """For each query on one graph: its text, our rows, and Oxigraph's."""
    rng, store = random.Random(seed), ox.Store()
    store.load(graph(rng), ox.RdfFormat.TURTLE)
    store.dump(scratch / "graph.nt", ox.RdfFormat.N_TRIPLES, from_graph=ox.DefaultGraph())
    workspace = Workspace(scratch / "workspace")
    workspace.sync(scratch / "graph.nt")
    facts = facts_of(workspace.graph)
    for _ in range(count):
        text, ordered = Queries(rng).query()
        answers = rdf_rows(facts, PREFIX + text), solutions(store.query(PREFIX + text))
        yield text, *(_comparable(rows, ordered) for rows in answers)
