"""From the options that a user gave to the runs that they ask for."""

from collections.abc import Sequence
from itertools import product
from typing import Any, get_args

from pydantic import ValidationError

from bidshade.auction.money import MAX_CPM, to_cpm, to_micros
from bidshade.config import Learning, describe
from bidshade.errors import InputError
from bidshade.evaluation.replay.results import Feedback, Planning, Run, Start


def parse_learning(**settings: object) -> Learning:
    """A setting that is None takes the service's default."""
    given = {name: value for name, value in settings.items() if value is not None}
    try:
        return Learning.model_validate(given)
    except ValidationError as error:
        raise InputError(describe(error)) from None


def parse_step_micros(step_cpm: float) -> int:
    if not to_cpm(1) <= step_cpm <= MAX_CPM:
        raise InputError(f"the price step must be from 0.000001 to {MAX_CPM:,} CPM, not {step_cpm:g}")
    return to_micros(step_cpm)


def _parse_choice(option: str, given: str, literal_type: object) -> Any:
    choices = get_args(literal_type)
    if given.lower() not in choices:
        raise InputError(f"{option}: {given!r} is not one of {', '.join(choices)}")
    return given.lower()


def runs_of(
    *,
    models: Sequence[str],
    strategies: Sequence[str],
    starts: Sequence[str],
    feedbacks: Sequence[str],
    can_pretrain: bool,
    rounds: int,
    label_delay: int,
    plan: str,
    distribution: str | None,
    exploration_share: float | None,
    exploration_budget: float | None,
) -> list[Run]:
    """Every distinct combination. What is left out is the service's default, and `default` is compared with `bs`."""
    if label_delay < 0:
        raise InputError(f"the label delay must be 0 or more rounds, not {label_delay}")
    models = models or [Learning().model]
    strategies = strategies or ["default", "bs"]
    starts = starts or ["uniform" if can_pretrain else "cold"]
    feedbacks = feedbacks or ["binary"]

    runs = []
    for model, start, feedback, strategy in product(models, starts, feedbacks, strategies):
        learning = parse_learning(
            model=model.lower(),
            strategy=strategy.lower(),
            distribution=distribution,
            exploration_share=exploration_share,
            exploration_budget=exploration_budget,
        )
        run = Run(
            learning=learning,
            start=_parse_choice("start", start, Start),
            feedback=_parse_choice("feedback", feedback, Feedback),
            rounds=rounds,
            label_delay=label_delay,
            plan=_parse_choice("plan", plan, Planning),
        )
        if run not in runs:
            runs.append(run)

    for run in runs:
        if run.start != "cold" and not can_pretrain:
            raise InputError(f"the start {run.start} needs a log to pretrain on, or a split of the log to evaluate")
    return runs
