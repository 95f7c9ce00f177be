"""The exploration strategies, by their name in the settings and in a stored plan."""

from bidshade.config import PriceStrategy
from bidshade.shading.exploration.strategies.baselines import EntropyForCost, HighestEntropy, RandomBids, ShadingOnly
from bidshade.shading.exploration.strategies.cebe import Cebe
from bidshade.shading.exploration.strategies.knowledge_gradient import KnowledgeGradient
from bidshade.shading.exploration.strategies.loss_prediction import LossPrediction
from bidshade.shading.exploration.strategy import ExplorationStrategy

STRATEGIES: dict[PriceStrategy, ExplorationStrategy] = {
    "default": KnowledgeGradient(),
    "bs": ShadingOnly(),
    "random": RandomBids(),
    "entropy": HighestEntropy(),
    "ec": EntropyForCost(),
    "ll": LossPrediction(),
    "cebe": Cebe(),
}
