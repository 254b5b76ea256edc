"""The Takagi-Sugeno fuzzy network as a member."""

import numpy as np

from common.arrays import Floats
from models.members.base import Member
from models.members.network_base import Network, network_view
from models.networks.rule_base import train
from models.spec import FuzzySettings, SensorSpec
from models.whitening import Whitener

FEW_INPUTS = 3
ASSAYS_PER_RULE = 25
MOST_RULES = 6


class FuzzyNetwork(Network):
    """Columns come strongest first. Rules on a few of them, rules on all and a single rule are
    each trained on the earlier rows, and the form that best predicts the later ones is kept."""

    def __init__(self, settings: FuzzySettings) -> None:
        self.settings = settings

    def _learn(self, X: Floats, y: Floats, whiten: Whitener) -> None:
        (rows, inputs), settings = X.shape, self.settings
        rules = settings.rules or int(np.clip(rows // ASSAYS_PER_RULE, 1, MOST_RULES))
        shapes = {(settings.rules or 1, 1), (rules, min(FEW_INPUTS, inputs)), (rules, inputs)}
        earlier = 2 * rows // 3

        def later_error(shape: tuple[int, int]) -> float:
            tried = train(X[:earlier], y[:earlier], whiten, shape, settings.epochs)
            return float(np.square(whiten(y - tried.output(X))[earlier:]).sum())

        shape = min(sorted(shapes), key=later_error) if rules > 1 else (1, 1)
        self.rules_ = train(X, y, whiten, shape, settings.epochs)

    def _output(self, X: Floats) -> Floats:
        return self.rules_.output(X)


def member(spec: SensorSpec) -> Member:
    network = FuzzyNetwork(spec.options.get("fuzzy", FuzzySettings()))
    return Member(network, network_view, min_assays=30)
