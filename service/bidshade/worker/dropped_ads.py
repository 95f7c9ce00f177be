"""Judges the ads of one join by `ad_choice/backoff.py`, and marks the bids that must not teach prices."""

from collections import Counter

import polars as pl

from bidshade.ad_choice.backoff import AdHistory, JoinedBids
from bidshade.campaigns.campaign import stable_key
from bidshade.store import backoffs
from bidshade.store.backoffs import AdOnExchange
from bidshade.store.connection import Store
from bidshade.store.events import Mode, Verdict

_AD_COLUMNS = ("exchange", "campaign", "creative")
_AD = pl.concat_str(_AD_COLUMNS, separator=" ")
_IS_ANSWERED = pl.col("verdict").is_in([Verdict.OUTBID, Verdict.WON, Verdict.BILLED]).fill_null(False)
_IS_PROBE = pl.col("mode") == Mode.PROBE

AdNames = tuple[str, str, str]


def _summarize(decisions: pl.DataFrame) -> tuple[dict[AdOnExchange, JoinedBids], dict[AdOnExchange, AdNames]]:
    groups = decisions.group_by(*_AD_COLUMNS, "stand_in_for", maintain_order=True).agg(
        bids=(~_IS_PROBE).sum(),
        answers=_IS_ANSWERED.sum(),
        expected_wins=pl.col("win_probability").sum(),
        # A probe bids far more than the ad that it stands in for would have.
        comparable_answers=(_IS_ANSWERED & ~_IS_PROBE).sum(),
        first_time=pl.col("time").min(),
    )
    joined: dict[AdOnExchange, JoinedBids] = {}
    names = {}
    answers: Counter[str] = Counter()
    expected_wins: dict[str, float] = {}
    for row in groups.iter_rows(named=True):
        exchange = row["exchange"]
        ad = AdOnExchange(exchange, stable_key(row["campaign"], row["creative"]))
        names[ad] = (exchange, row["campaign"], row["creative"])
        own = joined.setdefault(ad, JoinedBids(first_time=row["first_time"]))
        own.bids += row["bids"]
        own.answers += row["answers"]
        own.expected_wins += row["expected_wins"]
        answers[exchange] += row["answers"]
        expected_wins[exchange] = expected_wins.get(exchange, 0) + row["expected_wins"]
        if row["stand_in_for"]:
            replaced = AdOnExchange(exchange, row["stand_in_for"])
            on_trial = joined.setdefault(replaced, JoinedBids(first_time=row["first_time"]))
            on_trial.stand_in_answers += row["comparable_answers"]

    for ad, own in joined.items():
        own.others_answers = answers[ad.exchange] - own.answers
        own.others_expected_wins = max(0, expected_wins[ad.exchange] - own.expected_wins)
    return joined, names


def _is_withheld(histories: dict[AdNames, AdHistory], round_seconds: float) -> pl.Expr:
    dropped = [" ".join(names) for names, history in histories.items() if history.is_dropped]
    until = {" ".join(names): float(history.withheld_until(round_seconds)) for names, history in histories.items()}
    on_trial = pl.col("time") < _AD.replace_strict(until, default=0.0, return_dtype=pl.Float64)
    return pl.col("is_ours") & (_AD.is_in(dropped) | (on_trial & pl.col("had_alternative")))


async def judge(store: Store, decisions: pl.DataFrame, now: float, round_seconds: float) -> pl.DataFrame:
    """Adds two columns about the bid's ad.

    `dropped`: the exchange drops it, or is being tested for that. `suspected`: it was short of wins before this join.
    """
    # A deal at a fixed price is no auction, so the model expects nothing of it.
    joined, names = _summarize(decisions.filter(pl.col("is_ours") & ~pl.col("in_gap") & (pl.col("mode") != Mode.FIXED)))
    held_back: dict[AdNames, AdHistory] = {}
    suspects: list[str] = []
    if joined:
        stored = await backoffs.read_histories(store, joined.keys())
        suspects = [" ".join(its_names) for ad, its_names in names.items() if stored[ad].log_odds > 0]
        histories = {ad: history.after(joined[ad], now, round_seconds) for ad, history in stored.items()}
        await backoffs.write_histories(store, histories)
        held_back = {names[ad]: known for ad, known in histories.items() if known and known.doubted_at and ad in names}
    return decisions.with_columns(
        dropped=_is_withheld(held_back, round_seconds) if held_back else pl.lit(False),
        suspected=_AD.is_in(suspects) if suspects else pl.lit(False),
    )
