"""Seeded random graphs and Cypher queries, answered by kgplugin and by Neo4j."""

import random
from collections import Counter

import neo4j

from kgplugin import QueryError, Workspace

NAMES = ["ann", "Bob", "bo", "Ann Lee", "é1", "2", "x"]
PARAMETERS = {"n": 2, "text": "bo", "names": ["ann", "x", "nobody", None]}
ERROR = "error"


def fill(database, rng):
    database.clear()
    for name in NAMES:
        held = {
            "name": name,
            "k": rng.choice([None, 0, 1, 1, 2, -3]),
            "v": rng.choice([None, 1, 1.0, 2.5, "a", "bo", True, False]),
            "tags": rng.choice([None, [], [1, 2], [2], ["a", "bo"]]),
        }
        labels = rng.choice([":N:A", ":N:B", ":N:A:B", ":N"])
        labels = ":N" if name == NAMES[-1] else labels  # so that every id starts with N
        database.run(f"CREATE (n{labels}) SET n = $held", held=held)
    for _ in range(rng.randint(8, 16)):
        database.run(
            f"MATCH (a {{name: $a}}), (b {{name: $b}}) CREATE (a)-[r:{rng.choice('RS')}]->(b) SET r.w = $w",
            a=rng.choice(NAMES),
            b=rng.choice(NAMES),
            w=rng.choice([None, 1, 2]),
        )


class Queries:
    def __init__(self, rng):
        self.rng, self.pick, self.names = rng, rng.choice, 0
        self.nodes, self.edges, self.numbers = [], [], []

    def one_of(self, *makers):
        return self.pick(makers)()

    def fresh(self, into):
        self.names += 1
        into.append(f"v{self.names}")
        return into[-1]

    def node(self, binds):
        known = self.pick([*self.nodes, ""])
        name = self.pick([known, "", None, None] if binds else [known, ""])
        held = [""] * 6 + [
            f" {{name: '{self.pick(NAMES)}'}}",
            " {k: 1}",
            " {v: 1}",
            " {name: $text}",
        ]
        label = self.pick([""] * 5 + [":A", ":B", ":A&B", ":A|B", ":!A"])
        return f"({self.fresh(self.nodes) if name is None else name}{label}{self.pick(held)})"

    def relationship(self, binds):
        kind = self.pick(["", ":R", ":R", ":S", ":R|S"])
        inside = self.one_of(
            *[lambda: kind] * 3,
            lambda: (
                (self.fresh(self.edges) if binds else "") + kind + self.pick(["", "", " {w: 1}"])
            ),
            lambda: kind + self.pick(["*1..2", "*0..1", "*2", "*..3", "*2..4"]),
        )
        return self.pick(["-[{}]->", "<-[{}]-", "-[{}]-"]).format(inside)

    def pattern(self, binds=True, start=None):
        text = start or self.node(binds)
        for _ in range(self.pick([0, 1, 1, 1, 2]) if start is None else self.pick([1, 1, 2])):
            text += self.relationship(binds) + self.node(binds)
        return text

    def attached(self):
        return self.pattern(binds=False, start=f"({self.pick(self.nodes)})")

    def number(self, depth):
        node = self.pick(self.nodes)
        makers = [lambda: f"{node}.k", lambda: self.pick(["1", "2", "0.5", "$n", *self.numbers])]
        makers += [lambda: f"{self.pick(self.edges)}.w"] * bool(self.edges)
        if depth:
            one, two = self.number(depth - 1), self.number(depth - 1)
            makers += [
                lambda: f"({one} {self.pick('+-*')} {two})",
                lambda: self.pick(
                    [
                        "({} / 2)",
                        "({} % 2)",
                        "abs({})",
                        "round({})",
                        "toInteger({})",
                        "toFloat({})",
                        "sign({})",
                        "floor({})",
                        "({}^2)",
                    ]
                ).format(one),
                lambda: self.pick(["size({})", "toInteger({})"]).format(self.text(depth - 1)),
                lambda: f"size({self.items(depth - 1)})",
                lambda: f"COUNT {{ {self.attached()} }}",
                lambda: f"CASE WHEN {self.condition(depth - 1)} THEN {one} ELSE {two} END",
            ]
        return self.one_of(*makers)

    def text(self, depth):
        makers = [lambda: f"{self.pick(self.nodes)}.name"] * 2
        makers += [lambda: self.pick(["'a'", "'nn'", "$text", "''"])]
        makers += [lambda: f"type({self.pick(self.edges)})"] * bool(self.edges)
        if depth:
            forms = [
                "toLower({})",
                "toUpper({})",
                "substring({}, 1)",
                "left({}, 2)",
                "right({}, 1)",
            ]
            forms += [
                "replace({}, 'n', 'm')",
                "reverse({})",
                "trim({} + ' ')",
                "head(split({}, 'n'))",
            ]
            makers += [
                lambda: self.pick(forms).format(self.text(depth - 1)),
                lambda: f"({self.text(depth - 1)} + {self.text(depth - 1)})",
                lambda: f"toString({self.pick(self.nodes)}.v)",
            ]
        return self.one_of(*makers)

    def items(self, depth):
        makers = [
            lambda: f"{self.pick(self.nodes)}.tags",
            lambda: self.pick(["$names", "[1, 2.5]", "range(0, 2)"]),
        ]
        if depth:
            inner = self.items(depth - 1)
            makers += [
                lambda: f"[{self.value(depth - 1)}, {self.value(0)}]",
                lambda: self.pick(
                    [
                        "({} + [1])",
                        "{}[1..]",
                        "reverse({} + [0])",  # Neo4j fails on some stored lists as they are
                        "[i IN {} WHERE i <> 1 | [i]]",
                    ]
                ).format(inner),
            ]
        return self.one_of(*makers)

    def value(self, depth):
        node = self.pick(self.nodes)
        return self.one_of(
            lambda: self.number(depth),
            lambda: self.text(depth),
            lambda: f"{node}.v",
            lambda: self.one_of(
                lambda: f"coalesce({node}.v, {self.number(0)})",
                lambda: self.items(depth),
                lambda: f"{self.items(0)}[{self.pick([0, -1])}]",
                lambda: f"({self.condition(depth - 1)})" if depth else "null",
                lambda: f"{node} {{.name, x: {self.number(0)}}}",
            ),
        )

    def condition(self, depth):
        node, sign = self.pick(self.nodes), self.pick(["=", "<>", "<", ">=", ">"])
        makers = [
            lambda: f"{self.number(depth)} {sign} {self.number(0)}",
            lambda: f"{node}.v {sign} {self.one_of(lambda: self.number(0), lambda: self.text(0))}",
            lambda: f"{self.value(depth)} {self.pick(['=', '<>'])} {self.value(0)}",
            lambda: (
                f"{self.text(depth)} {self.pick(['STARTS WITH', 'ENDS WITH', 'CONTAINS', sign])} {self.text(0)}"
            ),
            lambda: f"{self.value(0)} IN {self.items(depth)}",
            lambda: f"{self.value(0)} IS {self.pick(['', 'NOT '])}NULL",
            lambda: self.pick([f"{node}:A", f"{node}.name =~ '(?i)a.*'", f"'B' IN labels({node})"]),
            lambda: f"{node} {self.pick(['=', '<>'])} {self.pick(self.nodes)}",
        ]
        if depth:
            makers += [
                lambda: (
                    f"({self.condition(depth - 1)} {self.pick(['AND', 'OR', 'XOR'])} {self.condition(depth - 1)})"
                ),
                lambda: f"NOT ({self.condition(depth - 1)})",
                lambda: (
                    f"{self.pick(['', 'NOT '])}EXISTS {{ MATCH {self.attached()} WHERE {self.condition(0)} }}"
                ),
                lambda: (
                    f"{self.pick(['any', 'all', 'none', 'single'])}(j IN {self.items(0)} WHERE j {sign} 1)"
                ),
            ]
        return self.one_of(*makers)

    def where(self):
        return self.one_of(
            *[lambda: ""] * 3,
            *[lambda: f" WHERE {self.condition(self.pick([0, 1, 1, 2]))}"] * 2,
            lambda: f" WHERE {self.pick(['', 'NOT '])}{self.attached()}",
        )

    def match(self):
        patterns = [self.pattern() for _ in range(self.pick([1, 1, 1, 2]))]
        return f"MATCH {', '.join(patterns)}{self.where()}"

    def carried(self):
        kept, number = (
            self.rng.sample(self.nodes, self.pick([1, min(2, len(self.nodes))])),
            self.number(1),
        )
        self.nodes, self.edges, self.numbers = kept, [], []
        names = ", ".join(kept)
        return (
            self.one_of(
                lambda: f"WITH {self.pick(['', 'DISTINCT '])}{names}",
                lambda: f"WITH {names}, {number} AS {self.fresh(self.numbers)}",
                lambda: (
                    f"WITH {names}, {self.pick(['count(*)', f'sum({number})'])} AS {self.fresh(self.numbers)}"
                ),
                lambda: (
                    f"WITH {names} ORDER BY {', '.join(f'{n}.name DESC' for n in kept)} LIMIT 4"
                ),
            )
            + self.where()
        )

    def select(self, ordered):
        clauses = [f"MATCH {self.pattern(start=self.pick([None] * 2 + ['(a)']))}"]
        clauses[0] = clauses[0] if self.nodes and "(a)" not in clauses[0] else clauses[0] + ", (a)"
        self.nodes += ["a"] * ("(a)" in clauses[0])
        clauses[0] += self.where()
        for _ in range(self.pick([0, 1, 1, 2])):
            clauses.append(
                self.one_of(
                    self.match,
                    lambda: f"OPTIONAL {self.match()}",
                    lambda: (
                        f"OPTIONAL MATCH {self.pattern(start=f'({self.pick(self.nodes)})')}{self.where()}"
                    ),
                    self.carried,
                    lambda: f"UNWIND [1, {self.number(0)}] AS {self.fresh(self.numbers)}",
                )
            )
        node, unique = self.pick(self.nodes), self.pick(["", "DISTINCT "])
        if ordered:
            order = self.pick(["x, y", "x DESC, y", "y DESC, x"])
            ending = f"{unique}{node}.v AS x, {self.text(1)} AS y ORDER BY {order}"
            ending += self.pick(["", " LIMIT 3", " SKIP 1 LIMIT $n"])
        elif self.rng.random() < 0.3:
            aggregate = self.one_of(
                lambda: "count(*)",
                lambda: f"count({unique}{self.pick([node, self.value(0)])})",
                lambda: f"{self.pick(['sum', 'avg', 'stDev'])}({unique}{self.number(0)})",
                lambda: f"{self.pick(['min', 'max'])}({self.pick([self.text(1), f'{node}.v'])})",
                lambda: f"size(collect({unique}{self.value(0)}))",
            )
            ending = f"{self.pick([self.value(0), 'count(*) + 1'])} AS x, {aggregate} AS y"
        else:
            ending = f"{unique}{self.pick([node, self.value(2)])} AS x, {self.value(1)} AS y"
        return f"{' '.join(clauses)} RETURN {ending}"

    def query(self):
        """And whether the order of its rows is defined."""
        form = self.rng.random()
        if form < 0.1:
            parts = self.select(False), Queries(self.rng).select(False)
            return self.pick([" UNION ", " UNION ALL "]).join(parts), False
        if form < 0.15:
            returned = (
                "[n IN nodes(p) | n.name] AS x, [r IN relationships(p) | r.w] + length(p) AS y"
            )
            return f"MATCH p = {self.pattern()} RETURN {returned}", False
        return self.select(form < 0.3), form < 0.3


def _comparable(rows, ordered, merges):
    """Where DISTINCT or a tie may give either of 1 and 1.0, numbers count by value alone."""

    def cell(value):
        if isinstance(value, neo4j.graph.Node):
            return f"N:{value['name']}"
        if isinstance(value, list | dict):
            return tuple(
                map(cell, value if isinstance(value, list) else map(list, sorted(value.items())))
            )
        if type(value) is float or (merges and type(value) is int):
            return f"{round(value, 9) + 0.0:.9g} as a float"
        return repr(value) if isinstance(value, int) else value

    listed = [cell(list(row)) for row in rows]
    return listed if ordered else Counter(listed)


def comparisons(database, seed, count, scratch):
    """For each query on one graph: its text, our rows, and Neo4j's. It needs Neo4j's password set."""
    fill(database, rng := random.Random(seed))
    workspace = Workspace(scratch / f"workspace-{seed}")
    workspace.sync(database.url, key="name")
    for _ in range(count):
        text, ordered = Queries(rng).query()
        merges = any(
            word in text
            for word in (
                "DISTINCT",
                "UNION",
                "ORDER",
                "count(",
                "min(",
                "max(",
                "sum(",
                "avg(",
                "stDev(",
                "collect(",
            )
        )
        try:
            theirs = _comparable(database.run(text, **PARAMETERS), ordered, merges)
        except neo4j.exceptions.ClientError:
            theirs = ERROR
        try:
            rows = workspace.query(text, top=0, parameters=PARAMETERS)
            ours = _comparable([[row["x"], row["y"]] for row in rows], ordered, merges)
        except QueryError:
            ours = ERROR
        yield text, ours, theirs
