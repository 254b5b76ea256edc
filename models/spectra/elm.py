"""Extreme learning machines that vote on the code of an autoencoder."""

from dataclasses import dataclass

import numpy as np

from common.arrays import Floats


@dataclass(frozen=True)
class Layer:
    weights: Floats  # (inputs, nodes)
    biases: Floats

    def apply(self, x: Floats) -> Floats:
        """The sigmoid, written so that it cannot overflow."""
        return np.asarray(0.5 + 0.5 * np.tanh(0.5 * (x @ self.weights + self.biases)))


@dataclass(frozen=True)
class Elm:
    layer: Layer  # random, and never trained
    output: Floats  # (nodes, classes)

    def scores(self, code: Floats) -> Floats:
        return self.layer.apply(code) @ self.output


def tally(scores: Floats) -> tuple[Floats, Floats]:
    """(members, rows, classes) -> each class's standing and its share of the votes.

    The standing adds less than half a vote for the summed score, which so decides ties only.
    """
    shares = np.eye(scores.shape[2])[scores.argmax(axis=2)].mean(axis=0)
    return shares + np.arctan(scores.mean(axis=0)) / (2 * np.pi * len(scores)), shares


@dataclass(frozen=True)
class EncodedVote:
    low: Floats  # each band's lowest value in training
    span: Floats
    encoder: tuple[Layer, ...]
    machines: tuple[Elm, ...]

    def encode(self, values: Floats) -> Floats:
        code = (values - self.low) / self.span
        for layer in self.encoder:
            code = layer.apply(code)
        return code

    def weigh(self, values: Floats) -> tuple[Floats, Floats]:
        """The evidence for each class, and the share of the members that vote for it."""
        code = self.encode(values)
        standing, shares = tally(np.array([machine.scores(code) for machine in self.machines]))
        return standing[:, :, None], shares
