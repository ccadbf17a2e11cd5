"""Learns the policy from questions and their answers, without being told any query."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.arrays import Floats, distinct
from kgplugin.progress import OnProgress, Progress
from kgplugin.questions.growing import ENDS, Trace
from kgplugin.questions.interpreter import Interpreter
from kgplugin.questions.minilm import gist
from kgplugin.questions.policy import Policy
from kgplugin.questions.traces import rewarded_traces
from kgplugin.storage.lessons import Lessons
from kgplugin.training.optimiser import adam_step
from kgplugin.training.torch_state import torch_threads
from kgplugin_connectors.errors import QueryError, UnknownNameError, UsageError

_MOST_ALIKE = 32  # pairs with one wording that are looked at
_WORDINGS_A_STEP, _EPOCHS, _FEWEST_STEPS, _MOST_STEPS, _RATE = 32, 60, 200, 5_000, 0.006
_ASTRAY = 1e-4  # the chance that none of a pair's traces is the one meant

Rewards = dict[Trace, float]


def teach(
    interpreter: Interpreter, pairs: Sequence[tuple[str, Sequence[str]]], on_progress: OnProgress
) -> tuple[Lessons, dict[str, Any]]:
    by_wording: dict[str, list[Rewards]] = defaultdict(list)
    skipped: dict[str, int] = defaultdict(int)
    for done, (question, answers) in enumerate(pairs):
        on_progress(Progress("Searching for queries", done, len(pairs)))
        if reason := _add(interpreter, question, answers, by_wording):
            skipped[reason] += 1
    if not (wordings := [wording for wording, found in by_wording.items() if found]):
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in skipped.items())
        raise UsageError(f"No pair could be learnt from: {reasons}. Check them against the graph.")
    graph, tokens = interpreter.graph, interpreter.encoder.tokens_of(wordings)
    with torch.random.fork_rng([]), torch_threads(1), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        policy = Policy(tokens[0].shape[1], len(graph.relations))
        _fit(policy, tokens, [by_wording[wording] for wording in wordings], on_progress)
    weights = {name: tensor.numpy() for name, tensor in policy.state_dict().items()}
    gists = np.stack([*map(gist, tokens)])
    report = {"pairs": len(pairs), "learnt": sum(map(len, by_wording.values()))}
    lessons = Lessons(interpreter.encoder.name, graph.relations, weights, wordings, gists)
    return lessons, report | {"wordings": len(wordings), "skipped": dict(skipped)}


def _add(
    interpreter: Interpreter,
    question: str,
    answers: Iterable[str],
    by_wording: dict[str, list[Rewards]],
) -> str | None:
    """Or says why not."""
    linker = interpreter.linker
    try:
        reading = linker.readings(question)[0]
    except (QueryError, UnknownNameError):
        return "name no entity of the graph, or too many"
    if len(by_wording[reading.wording]) >= _MOST_ALIKE:
        return f"repeat a wording more than {_MOST_ALIKE} times"
    if not (codes := [code for answer in answers for code in linker.entities(answer)]):
        return "have no answer in the graph"
    if not (
        rewards := rewarded_traces(
            interpreter.neighbours, reading.anchors, distinct(np.array(codes))
        )
    ):
        return "have no stored path to an answer"
    by_wording[reading.wording].append(rewards)
    return None


def _fit(
    policy: Policy, tokens: list[Floats], found: list[list[Rewards]], on_progress: OnProgress
) -> None:
    parameters, rng = list(policy.parameters()), np.random.default_rng(0)
    moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]
    steps = min(_MOST_STEPS, max(_FEWEST_STEPS, _EPOCHS * len(found) // _WORDINGS_A_STEP))
    for step in range(1, steps + 1):
        on_progress(Progress("Learning", step, steps))
        batch = rng.choice(len(found), min(len(found), _WORDINGS_A_STEP), replace=False).tolist()
        # At first every trace that fits is raised, so that no chance favourite locks in.
        heat = min(1.0, 0.05 + 2 * step / steps)
        loss = _loss(policy, [tokens[n] for n in batch], [found[n] for n in batch], heat)
        rate, gradients = _RATE * (1.05 - step / steps), torch.autograd.grad(loss, parameters)
        for parameter, gradient, own in zip(parameters, gradients, moments, strict=True):
            adam_step(parameter.detach(), gradient, *own, step, rate)


def _loss(policy: Policy, tokens: list[Floats], found: list[list[Rewards]], heat: float) -> Tensor:
    """Minus the log of each pair's expected reward: a spurious trace fits only some pairs."""
    rows: dict[tuple[int, Trace], int] = {}
    pairs = [(owner, rewards) for owner, own in enumerate(found) for rewards in own]
    cells = [
        (pair, rows.setdefault((owner, trace), len(rows)), reward)
        for pair, (owner, rewards) in enumerate(pairs)
        for trace, reward in rewards.items()
    ]
    actions = np.full((len(rows), max(len(trace) for _, trace in rows)), -1)
    for row, (_, trace) in enumerate(rows):
        actions[row, : len(trace)] = np.add(trace, ENDS)
    logs = policy(tokens, np.array([owner for owner, _ in rows]), actions[:, :-1].clip(0))
    taken = torch.from_numpy(actions)
    chances = (logs.gather(2, taken.clamp(min=0)[..., None])[..., 0] * (taken >= 0)).sum(dim=1)
    of_pair, of_row, rewards = map(torch.tensor, zip(*cells, strict=True))
    expected = torch.zeros(len(pairs)).index_add(
        0, of_pair, (heat * chances).exp()[of_row] * rewards.float()
    )
    return -(expected + _ASTRAY).log().mean() / heat
