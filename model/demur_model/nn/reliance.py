"""Which answers can't be given without a view, or without knowing a category.

A view may look strange because it shows a fault more plainly than training ever did. Ignoring it is safe
only where the other views would have shown that fault too.
"""

from torch import Tensor, nn

from demur_model.nn.doubt import fall

# A needed view that has lost a seventh of its trust leaves half of the belief.
_STEEPNESS = 6.0
# With this many views ignored, the prior is more than cancelled: it counts half, and for the rarer class.
_MOST_IGNORED = 1.5
# Classes this close in size can't answer for a view.
_EVEN_ODDS = 0.4


class Reliance(nn.Module):
    """`views` [V, K] and `categories` [D, K] are 1 where an answer of that class needs them."""

    def __init__(self, views: Tensor, categories: Tensor, log_prior: Tensor) -> None:
        super().__init__()
        self.views, self.categories = nn.Buffer(views), nn.Buffer(categories)
        self.log_prior = nn.Buffer(log_prior)
        self.needs_views, self.needs_categories = bool(views.any()), bool(categories.any())
        self.uneven = len(views) > 1 and float(log_prior.max() - log_prior.min()) > _EVEN_ODDS

    def forward(
        self, credit: Tensor, ignored: Tensor, unseen: Tensor, logits: Tensor, shares: Tensor
    ) -> Tensor:
        """Lowers `credit` [N, 1], for the trust [N, V] that views have lost and unseen categories [N, D]."""
        lacking = [ignored @ self.views] if self.needs_views else []
        lacking += [unseen.float() @ self.categories] if self.needs_categories else []
        if lacking:
            credit = credit * (fall(sum(lacking[1:], lacking[0]) * _STEEPNESS) * shares).sum(1, keepdim=True)
        if self.uneven:
            # Two views may each be spared, and not both. What is left must then speak without the prior.
            doubted = ignored.sum(1, keepdim=True).clamp(max=_MOST_IGNORED)
            wary = (logits - doubted * self.log_prior).softmax(1)
            kept = (wary * shares).sum(1, keepdim=True) / shares.square().sum(1, keepdim=True)
            credit = credit * kept.clamp(max=1) ** 3
        return credit
