"""Spells a model's rules by name, and lists them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgplugin.arrays import top_columns
from kgplugin.graph.names import Names
from kgplugin.graph.snapshot import Snapshot
from kgplugin.models.rules.constants import DOUBT
from kgplugin.models.rules.ruleset import BoundRules

COLUMNS = ["confidence", "support", "rule"]
_HIDDEN_VARIABLES = "ABCDEFGHIJKLMN"


@dataclass(frozen=True)
class Speller:
    names: Names
    graph: Snapshot

    def node(self, node: int) -> str:
        entities = len(self.graph.entities)
        return self.names.shown(
            *(("entities", node) if node < entities else ("types", node - entities))
        )

    def relation(self, relation: int) -> str:
        is_membership = relation == len(self.graph.relations)
        return "type" if is_membership else self.names.shown("relations", relation)

    def atom(self, source: str, directed: int, target: str) -> str:
        head, tail = (target, source) if directed % 2 else (source, target)
        return f"{self.relation(directed // 2)}({head}, {tail})"

    def rule(self, relation: int, steps: list[int]) -> str:
        nodes = ["X", *_HIDDEN_VARIABLES[: len(steps) - 1], "Y"]
        body = ", ".join(map(self.atom, nodes, steps, nodes[1:]))
        return f"{self.atom('X', 2 * relation, 'Y')} <- {body}"


@dataclass(frozen=True)
class RuleSpeller(Speller):
    bound: BoundRules

    def path_rule(self, rule: int) -> dict[str, Any]:
        paths = self.bound.rules.paths
        steps = [step for step in paths.bodies[rule].tolist() if step >= 0]
        return {
            "confidence": float(paths.confidence[rule]),
            "support": int(paths.support[rule]),
            "rule": self.rule(int(paths.relations[rule]), steps),
        }

    def constant_rule(self, rule: int, without_one: bool = False) -> dict[str, Any]:
        rules = self.bound.rules.constants
        atoms = rules.atoms[[rules.heads[rule], rules.bodies[rule]]].tolist()
        head, body = (
            self.atom(f'"{self.node(node)}"', directed, "X") for node, directed, _ in atoms
        )
        support = int(rules.support[rule]) - without_one
        confidence = support / (atoms[1][2] + DOUBT)
        return {"confidence": confidence, "support": support, "rule": f"{head} <- {body}"}


def list_rules(
    speller: RuleSpeller, relations: Sequence[int], kind: str, top: int
) -> list[dict[str, Any]]:
    """The surest first. Rules with constants far outnumber path rules, so each kind gets half."""
    paths, constants = speller.bound.rules.paths, speller.bound.rules.constants
    kinds = {
        "paths": (speller.path_rule, paths.relations, paths.confidence),
        "constants": (
            speller.constant_rule,
            constants.atoms[constants.heads, 1] // 2,
            constants.support / (constants.atoms[constants.bodies, 2] + DOUBT),
        ),
    }
    ranked: list[tuple[int, dict[str, Any]]] = []
    for name, (spell, heads, confidences) in kinds.items():
        wanted = np.isin(heads, relations) if relations else np.ones(len(heads), dtype=bool)
        rules = np.flatnonzero(wanted & (kind in (name, "all")))
        rules = np.sort(rules[top_columns(confidences[None, rules], top)[0]])
        ranked += enumerate(
            map(spell, rules[np.argsort(-confidences[rules], kind="stable")].tolist())
        )
    rows = [row for _, row in sorted(ranked, key=lambda pair: pair[0])[:top]]
    return sorted(rows, key=lambda row: -row["confidence"])
