import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import polars as pl
import pytest

import bidshade
from bidshade.errors import InputError
from bidshade.shading.contract import check_model


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(1)
    segment = random.choice(["low", "high"], 2000)
    rival = np.where(segment == "low", 1, 4) * random.lognormal(0, 0.2, 2000)
    return pl.DataFrame({"Segment": segment, "rival": rival, "worth": random.uniform(5, 10, 2000)})


@pytest.fixture(scope="module")
def model(log):
    return bidshade.fit(log, columns={"min_to_win": "rival", "value": "worth"}, features="segment", price_step=0.01)


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, bidshade; print(sorted({'numpy', 'polars', 'bidshade.library'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    example = re.search(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example[1], names)
    cheap, dear = names["bids"]["price"]
    assert 1 < cheap < 2.2 < dear < 4.5
    assert (names["runs"]["surplus_pct"] > names["runs"]["tuned_constant_surplus_pct"]).all()


def test_shade_picks_the_peak_of_the_win_curve(model):
    request = {"segment": "high", "value": 8, "floor": 0.5}
    curve = model.win_curve(request)
    assert curve["win_probability"].is_sorted()
    assert 0.5 < curve["price"].min() < curve["price"].max() < 8
    best = curve.row(curve["expected_surplus"].arg_max())
    assert model.shade({name: [cell] for name, cell in request.items()}).row(0) == pytest.approx(best)


def test_bids_line_up_with_requests_and_are_null_where_none_pays(model):
    low, none, high = model.shade({"segment": ["low", "low", "high"], "worth": 8, "floor": [None, 9, 0]})["price"]
    assert none is None
    assert 1 < low < 2 < 4 < high < 6
    assert model.shade({"value": []}).is_empty()


def test_a_requests_own_value_comes_before_the_logs_constant(log):
    model = bidshade.fit(log, columns={"min_to_win": "rival"}, value=8)
    assert model.shade({"value": [0.7]})["price"].fill_null(0)[0] < 0.7 < model.shade({"floor": [0]})["price"][0]


def test_a_log_with_no_values_gives_the_markets_curve_at_any_value(log):
    bid = np.random.default_rng(2).uniform(0, 2.5, len(log))
    model = bidshade.fit(log.select("Segment", bid=bid, won=pl.col("rival") < bid), features="segment")
    for value in (2, 12):
        curve = model.win_curve({"segment": "low", "value": value})
        assert np.interp(0.5, curve["win_probability"], curve["price"]) == pytest.approx(1, abs=0.2)


def test_a_saved_model_bids_the_same_and_can_go_live(model, log, tmp_path):
    model.save(tmp_path / "model.onnx")
    log.write_csv(tmp_path / "requests.csv")
    assert bidshade.load(tmp_path / "model.onnx").shade(tmp_path / "requests.csv").equals(model.shade(log))
    check_model((tmp_path / "model.onnx").read_bytes())


def test_a_newer_or_damaged_file_is_refused(model, tmp_path):
    path = tmp_path / "model.onnx"
    model.save(path)
    graph = onnx.load(path)
    onnx.helper.set_model_props(graph, {"bidshade.notebook": '{"version": 2}'})
    for data, cause in ((graph.SerializeToString(), "upgrade"), (b"", "empty"), (b"text", "not a usable ONNX")):
        path.write_bytes(data)
        with pytest.raises(InputError, match=cause):
            bidshade.load(path)


@pytest.mark.parametrize(
    ("requests", "cause"),
    [
        ({"segment": ["low"]}, "no column 'value'"),
        ({"value": [1.0, -1.0]}, "row 2: value '-1.0'"),
        ({"value": [1.0, float("nan")]}, "empty row"),
        ({"value": [1, 2], "floor": [0, 0, 0]}, "differ in length"),
        (7, "not int"),
    ],
)
def test_unusable_requests_are_refused(model, requests, cause):
    with pytest.raises(InputError, match=cause):
        model.shade(requests)


def test_fit_warns_of_bad_rows_and_refuses_a_log_too_short_to_learn_from():
    with pytest.warns(UserWarning, match="row 3: won"), pytest.raises(InputError, match="the log has 2"):
        bidshade.fit({"bid": [1, 2, 3], "won": ["yes", "no", "maybe"]})


def test_pandas_frames_are_taken(model):
    pandas = pytest.importorskip("pandas")
    columns = {"segment": ["low", None, "high"], "value": [8, 8, 8.5], "floor": [0.5, None, 0]}
    frame = pandas.DataFrame(columns)
    for variant in (frame, frame.convert_dtypes(), frame.astype({"segment": "category"})):
        assert model.shade(variant).equals(model.shade(columns))
