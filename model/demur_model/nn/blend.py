"""The learners that suit ordinary tables, weighed against the smooth network that sees the same views."""

from torch import Tensor, nn

from demur_model.nn.binned import BinnedNetworks
from demur_model.nn.trees import BoostedTrees


class Blend(nn.Module):
    """`members` [M] says how much each of the binned networks counts."""

    def __init__(self, binned: BinnedNetworks | None, members: Tensor, trees: BoostedTrees | None) -> None:
        super().__init__()
        self.binned, self.trees = binned, trees
        self.members = nn.Buffer(members[:, None, None])
        self.weights = {"smooth": 1.0}

    def weigh(self, weights: dict[str, float]) -> None:
        """A learner that gets no weight is dropped."""
        self.weights = weights
        self.binned = self.binned if "binned" in weights else None
        self.trees = self.trees if "trees" in weights else None

    def each(self, smooth: Tensor, cells: Tensor) -> dict[str, Tensor]:
        """Each learner's scores [N, K]."""
        scores = {"smooth": smooth}
        if self.binned is not None:
            scores["binned"] = (self.binned(cells) * self.members).sum(0)
        if self.trees is not None:
            scores["trees"] = self.trees(cells)
        return scores

    def forward(self, smooth: Tensor, cells: Tensor) -> Tensor:
        first, *others = (scores * self.weights[name] for name, scores in self.each(smooth, cells).items())
        return sum(others, first)
