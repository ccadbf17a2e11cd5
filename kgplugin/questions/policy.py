"""The network that picks a query's next action, by attending to the question's tokens."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from kgplugin.arrays import Doubles, Floats, Ints
from kgplugin.models.networks.network import Dropout
from kgplugin.questions.growing import ENDS
from kgplugin.storage.lessons import Lessons

_WIDTH = 64


class Policy(nn.Module):
    def __init__(self, dim: int, relations: int) -> None:
        super().__init__()
        self.reading = nn.Sequential(Dropout(0.2), nn.Linear(dim, 2 * _WIDTH))
        self.actions = nn.Embedding(ENDS + 2 * relations + 1, _WIDTH)  # the last is the start
        self.memory = nn.GRU(_WIDTH, _WIDTH, batch_first=True)
        self.choice = nn.Sequential(
            nn.Linear(2 * _WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, ENDS + 2 * relations)
        )

    def forward(self, tokens: Sequence[Floats], owners: Ints, before: Ints) -> Tensor:
        """[traces, steps, actions]: log chances, given the question and the actions before."""
        read = self.reading(torch.from_numpy(np.concatenate(tokens))).split([*map(len, tokens)])
        keys, values = pad_sequence(list(read), batch_first=True)[owners].chunk(2, dim=2)
        sizes = torch.tensor([*map(len, tokens)])[owners, None]
        first = (values.sum(dim=1) / sizes).tanh()
        start = np.full((len(before), 1), len(self.actions.weight) - 1)
        states = self.memory(
            self.actions(torch.from_numpy(np.hstack([start, before]))), first[None]
        )[0]
        absent = torch.arange(keys.shape[1]) >= sizes
        weights = (states @ keys.transpose(1, 2)).masked_fill(absent[:, None], -1e4).softmax(dim=2)
        logits: Tensor = self.choice(torch.cat([states, weights @ values], dim=2))
        return logits.log_softmax(dim=2)

    @torch.no_grad()
    def next_actions(self, tokens: Floats, before: Ints) -> Doubles:
        """[traces, actions]: log chances, for one question."""
        logs: Doubles = (
            self([tokens], np.zeros(len(before), np.int64), before)[:, -1].double().numpy()
        )
        return logs


def taught_policy(lessons: Lessons) -> Policy:
    with torch.random.fork_rng([]):
        policy = Policy(lessons.gists.shape[1], len(lessons.relations)).eval()
    policy.load_state_dict({name: torch.tensor(array) for name, array in lessons.weights.items()})
    return policy
