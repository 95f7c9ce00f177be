"""bidshade from a notebook. Prices are CPM; see docs/python.md."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import polars as pl

from bidshade.auction.money import MICROS, to_micros
from bidshade.config import Learning, Settings
from bidshade.errors import InputError
from bidshade.evaluation.replay.results import Run
from bidshade.logs import LogOptions, read_requests, read_rows
from bidshade.logs.log import Source
from bidshade.shading.decision import decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.exploration.plan import Plan
from bidshade.shading.inference import load_model
from bidshade.shading.policy import Policy
from bidshade.shading.rows import Requests

Data = Any
"""A path, a Polars or pandas frame, or a dict of columns. Logs may also be a list of these."""

VERSION = 1
_METADATA_KEY = "bidshade.notebook"
_PRICE_STEP = Settings().price_step_cpm


def _column(cells: Any) -> Any:
    if not hasattr(cells, "notna"):
        return cells
    # A pandas column, converted without the pyarrow that Polars would need for it.
    array = cells.to_numpy()
    return array if array.dtype != object else cells.astype(object).where(cells.notna(), None).tolist()


def _source(data: Data) -> Source:
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser()
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    if not hasattr(data, "items"):
        raise InputError(f"expected a path, a data frame or a dict of columns, not {type(data).__name__}")
    try:
        return pl.DataFrame({str(name): _column(cells) for name, cells in data.items()}, strict=False)
    except pl.exceptions.ShapeError as error:
        raise InputError(f"the columns differ in length: {error}") from None


def _sources(logs: Data) -> list[Source]:
    return [] if logs is None else [_source(log) for log in (logs if isinstance(logs, list | tuple) else [logs])]


def _names(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else list(names)


@dataclass(frozen=True)
class _Setup:
    """How a model's log was read, so that later requests are read the same way."""

    options: LogOptions = LogOptions()  # noqa: RUF009
    learned_features: Sequence[str] = ()
    step_micros: int = to_micros(_PRICE_STEP)
    version: int = VERSION


class Model:
    """A win-rate model, from `fit` or `load`."""

    def __init__(self, data: bytes, setup: _Setup) -> None:
        self._data, self._setup = data, setup
        self._policy = Policy(
            load_model(data), replace(Plan.initial(Learning(strategy="bs")), step_micros=setup.step_micros)
        )

    @property
    def features(self) -> list[str]:
        """The names of the features that `fit` found."""
        return list(self._setup.learned_features)

    def _requests(self, data: Data) -> Requests:
        asked = read_requests(_source(data), self._setup.options, self._setup.learned_features)
        if self.features and len(asked) and not asked.features.any():
            warnings.warn(f"the requests have none of the model's features: {', '.join(self.features)}", stacklevel=3)
        return asked

    def shade(self, requests: Data) -> pl.DataFrame:
        """Row for row, the `price` with the best expected surplus, null where no bid pays. It never explores."""
        asked = self._requests(requests)
        decisions = decide(self._policy, Allowance(), asked, self._setup.step_micros)
        return _offers(decisions.price, decisions.win_probability, asked.value).with_columns(
            pl.col("price").replace(0, None)
        )

    def win_curve(self, request: Mapping[str, Any]) -> pl.DataFrame:
        """The prices that `shade` chooses from for one request, from its floor to its value."""
        asked = self._requests({name: [cell] for name, cell in request.items()})
        prices, win = self._policy.curve(asked)
        allowed = prices < asked.value
        return _offers(prices[allowed], win[allowed], asked.value).unique("price", maintain_order=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """One ONNX file, which `load` and `bidshade model import` both read."""
        graph = onnx.load_model_from_string(self._data)
        notes = {note.key: note.value for note in graph.metadata_props}
        onnx.helper.set_model_props(graph, notes | {_METADATA_KEY: msgspec.json.encode(self._setup).decode()})
        Path(path).expanduser().write_bytes(graph.SerializeToString())


def _offers(price: Any, win: Any, value: Any) -> pl.DataFrame:
    win = win.astype(np.float64)
    return pl.DataFrame(
        {"price": price / MICROS, "win_probability": win, "expected_surplus": (value - price) / MICROS * win}
    )


def fit(
    logs: Data,
    *,
    model: str | None = None,
    distribution: str | None = None,
    price_step: float = _PRICE_STEP,
    columns: Mapping[str, str] | None = None,
    value: float | None = None,
    features: str | Sequence[str] = (),
) -> Model:
    """Train as `bidshade train` does, on logs with `min_to_win`, or `bid` and `won`, or some of each."""
    # The trainer takes seconds to import, and `load` has no use for it.
    from bidshade.evaluation.replay.study import learning, step_micros
    from bidshade.rounds.learner import MIN_LABELS, Learner

    learner = Learner(learning(model=model, distribution=distribution, strategy="bs"), step_micros(price_step))
    options = LogOptions(dict(columns or {}), value if value is None else float(value), _names(features))
    log = read_rows(_sources(logs), options)
    if log.reading.bad.count:
        warnings.warn(str(log.reading.bad), stacklevel=2)
    log.check_for_training(MIN_LABELS)
    return Model(learner.step(log.rows).model, _Setup(options, list(log.reading.features), learner.step_micros))


def load(path: str | os.PathLike[str]) -> Model:
    """A model from `Model.save`, or any ONNX file that follows docs/model-contract.md."""
    try:
        data = Path(path).expanduser().read_bytes()
        if not data:
            raise InputError("the file is empty")
        load_model(data)
        notes = {note.key: note.value for note in onnx.load_model_from_string(data).metadata_props}
        stored = msgspec.json.decode(notes.get(_METADATA_KEY, "{}"), type=dict[str, Any])
        if stored.get("version", VERSION) != VERSION:
            raise InputError(f"it has format {stored['version']}, and this bidshade reads {VERSION}; upgrade it")
        return Model(data, msgspec.convert(stored, _Setup))
    except (InputError, OSError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: {error}") from None


def replay_logs(
    evaluate: Data,
    pretrain: Data = None,
    *,
    split: float | None = None,
    strategy: str | Sequence[str] = (),
    model: str | Sequence[str] = (),
    distribution: str | None = None,
    start: str | Sequence[str] = (),
    feedback: str | Sequence[str] = (),
    plan: str = "live",
    rounds: int = Run().rounds,
    seeds: int = 1,
    exploration_share: float | None = None,
    exploration_budget: float | None = None,
    price_step: float | None = None,
    columns: Mapping[str, str] | None = None,
    value: float | None = None,
    features: str | Sequence[str] = (),
) -> pl.DataFrame:
    """`bidshade replay --json` as a frame, with one row a run."""
    from bidshade.evaluation.replay.study import Study, runs_of

    earlier = _sources(pretrain)
    runs = runs_of(
        *(_names(model), _names(strategy), _names(start), _names(feedback)),
        pretrained=bool(earlier) or split is not None,
        rounds=rounds,
        plan=plan,
        distribution=distribution,
        exploration_share=exploration_share,
        exploration_budget=exploration_budget,
    )
    options = LogOptions(columns or {}, value, _names(features))
    study = Study.of_logs(earlier, _sources(evaluate), options, seeds, split, price_step)
    if study.bad.count:
        warnings.warn(str(study.bad), stacklevel=2)
    return pl.DataFrame([study.summary(run) for run in runs])
