import numpy as np
import pytest

from bidshade.config import Learning
from bidshade.shading.contract import check_model
from bidshade.shading.inference import load_model
from bidshade.training.export import to_onnx
from bidshade.training.fit import fit
from tests.learning import STEP, auctions, labelled


@pytest.mark.parametrize("distribution", [None, "loglogistic", "lognormal", "logistic"])
@pytest.mark.parametrize("has_features", [True, False])
def test_onnx_keeps_the_contract_and_agrees_with_the_trainer(distribution, has_features):
    learning = Learning(model="pdm", distribution=distribution) if distribution else Learning()
    rows = labelled(auctions(500))
    if not has_features:
        rows.features[:] = 0
    fitted = fit(learning, rows, np.zeros(500, np.uint8), STEP, None)
    model = to_onnx(fitted)
    check_model(model)
    log = auctions(300, 1)
    log.features[::3, 1] = 0  # padding
    log.features[::5, 0] = 12345  # an id never seen
    expected = fitted.family.win(fitted.design.matrix(log, np.zeros(300, np.uint8)) @ fitted.table)
    assert load_model(model).win(log) == pytest.approx(expected, abs=1e-4)
