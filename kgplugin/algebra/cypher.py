"""Lowers Cypher MATCH ... RETURN to the algebra."""

from itertools import count

from lark import Token

from kgplugin.algebra.nodes import (
    Column,
    HasValue,
    IsEntity,
    Join,
    Link,
    Pattern,
    Query,
    Same,
    Select,
    Step,
    Value,
    Variable,
)
from kgplugin.algebra.syntax import Grammar, Node, branches, error_at, tokens, unescape, unsupported
from kgplugin_connectors.errors import suggestion

_KEYWORDS = (
    "CALL CASE CONTAINS CREATE DELETE DETACH DROP EXISTS EXPLAIN FOREACH IN MERGE NOT OR PROFILE "
    "REMOVE SET SHOW UNWIND USE WITH XOR"
)
GRAMMAR = Grammar(
    "Cypher",
    refused={
        **{word: word for word in _KEYWORDS.split()},
        **{word: f"{word} WITH" for word in ("STARTS", "ENDS")},
        **{
            sign: f"The operator {sign}"
            for sign in ("<", ">", "<=", ">=", "=~", "+", "/", "&", "!")
        },
        "OPTIONAL": "OPTIONAL MATCH",
        "ORDER": "ORDER BY",
        "LOAD": "LOAD CSV",
        "IS": "IS NULL",
        "*": "A variable length, or the operator *,",
        "$": "A parameter",
    },
    descriptions={
        "NAME": "a name",
        "COMPARATOR": "'=' or '<>'",
        **dict.fromkeys(("INTEGER", "FLOAT"), "a number"),
        **dict.fromkeys(("CONSTANT", "STRING"), "a value"),
    },
)

_CONSTANTS = {"true": True, "false": False, "null": None}


def parse_cypher(text: str) -> Query:
    nodes = branches(GRAMMAR.parse(text))
    selects = tuple(_Lowering(text).select(node) for node in nodes[::2])
    names = [sorted(column.name for column in select.columns) for select in selects]
    keeps_all = [bool(node.children) for node in nodes[1::2]]
    for position, node in enumerate(nodes[2::2]):
        if names[position + 1] != names[0]:
            raise error_at(text, node, "the parts of a UNION must return the same names. Use AS.")
        if keeps_all[position] != keeps_all[0]:
            raise error_at(text, node, "UNION and UNION ALL cannot be mixed. Use one of them.")
    return Query(selects, distinct=bool(keeps_all) and not keeps_all[0])


def _name(token: Token) -> str:
    return token[1:-1].replace("``", "`") if token.startswith("`") else str(token)


class _Lowering:
    def __init__(self, text: str) -> None:
        self._text = text
        self._parts: list[Pattern] = []
        self._nodes: set[str] = set()
        self._relationships: set[str] = set()
        self._numbers = count()

    def select(self, root: Node) -> Select:
        columns: dict[str, Column] = {}
        cuts = {}
        for number, node in enumerate(branches(root)):
            if node.data == "match":
                self._match(node, number)
            elif node.data == "item":
                column = self._item(node)
                if columns.setdefault(column.name, column) is not column:
                    raise error_at(
                        self._text, node, "two columns have this name. Rename one with AS."
                    )
            elif (size := int(tokens(node)[0])) >= 0:
                cuts[str(node.data)] = size
            else:
                raise error_at(self._text, tokens(node)[0], "expected a count from 0.")
        for star in tokens(root, "STAR"):
            if self._relationships or not self._nodes:
                raise error_at(self._text, star, "* needs variables that are all nodes. List them.")
            columns = {name: Column(name, Variable(name)) for name in sorted(self._nodes)}
        distinct = bool(tokens(root, "DISTINCT"))
        pattern = Join(tuple(self._parts))
        return Select(
            pattern, tuple(columns.values()), distinct, cuts.get("skip", 0), cuts.get("limit")
        )

    def _item(self, item: Node) -> Column:
        reference = branches(item)[0]
        variable, key = self._reference(reference)
        written = self._text[reference.meta.start_pos : reference.meta.end_pos]
        aliases = [_name(token) for token in tokens(item)]
        return Column(aliases[0] if aliases else written if key else variable.name, variable, key)

    def _match(self, match: Node, number: int) -> None:
        for node in branches(match):
            if node.data == "chain":
                elements = branches(node)
                stops = [self._node(element) for element in elements[::2]]
                for position, relationship in enumerate(elements[1::2]):
                    steps = self._steps(relationship)
                    self._parts.append(Link(stops[position], steps, stops[position + 1], number))
            elif node.data == "labelled":
                self._describe(self._variable(tokens(node)[0]), node)
            else:
                self._parts.append(self._comparison(node))

    def _node(self, node: Node) -> Variable:
        variable = Variable(f"\0{next(self._numbers)}")  # no query can spell this name
        for token in tokens(node):
            self._nodes.add(_name(token))
            variable = self._variable(token)
        self._parts.append(IsEntity(variable))
        self._describe(variable, node)
        return variable

    def _describe(self, variable: Variable, node: Node) -> None:
        for child in branches(node):
            if child.data == "label":
                self._parts.append(IsEntity(variable, _name(tokens(child)[0])))
            for key, value in map(tokens, branches(child)):
                self._parts.append(HasValue(variable, _name(key), self._value(value)))

    def _steps(self, relationship: Node) -> tuple[Step, ...]:
        for token in tokens(relationship, "NAME"):
            if _name(token) in self._nodes | self._relationships:
                raise error_at(self._text, token, "this variable is already in use. Rename it.")
            self._relationships.add(_name(token))
        types: list[str | None] = [None]
        for child in branches(relationship):
            if child.data == "map":
                raise error_at(self._text, child, unsupported("A relationship's property"))
            types = [_name(token) for token in tokens(child)]
        left, right = (bool(tokens(relationship, arrow)) for arrow in ("LEFT", "RIGHT"))
        directions = (False, True) if left == right else (left,)
        return tuple(Step(name, inverse) for name in types for inverse in directions)

    def _comparison(self, node: Node) -> Pattern:
        left, sign, right = node.children
        if isinstance(left, Token):
            left, right = right, left
        if not isinstance(left, Token):
            variable, key = self._reference(left)
            if isinstance(right, Token):
                if key and sign == "=":
                    return HasValue(variable, key, self._value(right))
            elif not key and not (other := self._reference(right))[1]:
                return Same(variable, other[0], negated=sign == "<>")
        remedy = "Compare two nodes with = or <>, or a property with a value by =."
        raise error_at(self._text, node, unsupported("This comparison", remedy))

    def _reference(self, reference: Node) -> tuple[Variable, str | None]:
        name, *key = tokens(reference)
        return self._variable(name), _name(key[0]) if key else None

    def _variable(self, token: Token) -> Variable:
        name = _name(token)
        if name in self._relationships:
            raise error_at(self._text, token, unsupported("Using a relationship's variable"))
        if name not in self._nodes:
            remedy = suggestion(name, self._nodes, "Name a node of the MATCH.")
            raise error_at(self._text, token, f"the variable {name!r} is not defined. {remedy}")
        return Variable(name)

    def _value(self, token: Token) -> Value:
        match token.type:
            case "STRING":
                return unescape(self._text, token, token[1:-1])
            case "INTEGER":
                return int(token)
            case "FLOAT":
                return float(token)
        return _CONSTANTS[token.lower()]
