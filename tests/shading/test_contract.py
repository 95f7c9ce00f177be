from dataclasses import replace
from pathlib import Path

import onnx
import pytest

from bidshade.errors import InputError
from bidshade.shading.contract import MAX_MODEL_BYTES, check_model
from bidshade.shading.inference import model_of_file
from bidshade.shading.model_file import as_one_file
from tests.learning import auctions, own_model, shaded_bids, trained


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"source": "price"}, "input 'price'"),
        ({"output": "probability"}, "output 'win'"),
        ({"win": (0.1, 0.5, 0.4, 0.9)}, "monotone"),
        ({"win": (0.1, 0.5, float("nan"), 0.9)}, "finite"),
        ({"win": (0.1, 0.5, 0.6, 1.2)}, "between 0 and 1"),
        ({"win": (0.1, 0.5)}, "shape"),
        ({"ladder": (0, 5, 5, 9)}, "must rise"),
        ({"ladder": (1,), "win": (0.5,)}, "2 to 1024"),
    ],
)
def test_a_broken_promise_is_named(change, cause):
    check_model(own_model())
    with pytest.raises(InputError, match=cause):
        check_model(own_model(**change))


@pytest.mark.parametrize("data", [b"", b"name,price\n1,2\n", own_model()[:-9]], ids=["empty", "text", "cut"])
def test_other_files_are_refused(data):
    with pytest.raises(InputError, match="ONNX file"):
        check_model(data)


def test_a_large_file_is_refused_unread():
    with pytest.raises(InputError, match="size"):
        check_model(bytes(MAX_MODEL_BYTES + 1))


def test_weights_in_another_file_are_refused(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load_from_string(own_model()), path, save_as_external_data=True, size_threshold=0)
    with pytest.raises(InputError, match="external data"):
        check_model(path.read_bytes())


@pytest.mark.parametrize("model", ["npdm", "pdm"])
def test_a_trained_model_saved_as_one_file_keeps_the_contract_and_bids_the_same(model):
    learned = trained(strategy="default", model=model)
    file = as_one_file(learned.model).SerializeToString()
    check_model(file)
    imported = replace(learned, model=model_of_file(file))
    log = auctions(600, 1)
    assert (shaded_bids(imported, log) == shaded_bids(learned, log)).all()


def test_the_example_in_the_manual_keeps_the_contract(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "model-contract.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(page.split("```python")[1].split("```")[0], {})
    check_model((tmp_path / "mine.onnx").read_bytes())
