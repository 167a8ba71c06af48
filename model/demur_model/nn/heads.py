"""The small networks that turn features into scores."""

from torch import nn


def hidden_layer(inputs: int, hidden: int, dropout: float) -> nn.Sequential:
    """One hidden layer, or nothing when `hidden` is 0."""
    if not hidden:
        return nn.Sequential()
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), *([nn.Dropout(dropout)] if dropout else []))


def network(inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> nn.Sequential:
    return hidden_layer(inputs, hidden, dropout).append(nn.Linear(hidden or inputs, outputs))
