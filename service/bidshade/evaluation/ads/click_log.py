"""A marketplace made from a user's log of pages, ads and clicks."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bidshade.errors import InputError
from bidshade.evaluation.ads.marketplace import Marketplace, per_click_ads
from bidshade.logs import cells
from bidshade.logs.table import BadRows, Table
from bidshade.logs.tables import read_table

MAX_PAIRS = 1_000_000
MAX_PAGES_TIMES_ADS = 2_000_000_000
_NAMES = {
    "page": ("page", "page_id", "site", "site_id", "domain", "placement", "url"),
    "ad": ("ad", "ad_id", "creative", "creative_id", "crid"),
    "clicks": ("click", "clicks", "clicked", "is_click"),
    "shown": ("impressions", "shown", "imps", "views"),
    "campaign": ("campaign", "campaign_id", "cid"),
    "time": ("time", "timestamp", "datetime", "date", "day"),
}


def _counts(table: Table, column: str) -> pl.Series:
    if (text := table.frame[column]).dtype == pl.String and not text.str.ends_with(".000").all():
        # A count is whole, so the mark in 2,077 or 2.077 groups thousands.
        grouped = text.str.contains(r"^[1-9]\d{0,2}([.,]\d{3})+$")
        table = replace(table, frame=table.frame.with_columns(text.str.replace_all("[.,]", "").zip_with(grouped, text)))
    return cells.numbers(table, column).fill_null(cells.flags(table, column).cast(pl.Float64))


def _read(table: Table) -> pl.DataFrame:
    """The usable rows, with the columns named as in `_NAMES`."""
    page, ad, clicks = (table.require(*_NAMES[role]) for role in ("page", "ad", "clicks"))
    shown, campaign, time = (table.find(*_NAMES[role]) for role in ("shown", "campaign", "time"))
    for column in filter(None, (page, ad, campaign)):
        if table.frame[column].dtype.is_nested():
            raise InputError(f"{table.source}: column {column!r} must hold single values")
    for column in page, ad:
        table.reject(table.frame[column].is_null(), column, "is empty")
    for column in filter(None, (clicks, shown)):
        counts = _counts(table, column)
        whole = counts.is_between(0, 1e12) & (counts == counts.round())
        table.reject(~whole.fill_null(False), column, "is not a count")
    if shown:
        table.reject(_counts(table, clicks) > _counts(table, shown), clicks, f"is more than {shown}")
    else:
        table.reject(_counts(table, clicks) > 1, clicks, "is not 0 or 1, and there is no column of impressions")
    if time:
        table.reject(cells.times(table, time).is_null(), time, "is not a time")
    table.bad.check(len(table.frame), table.source)
    return table.frame.select(
        page=pl.col(page).cast(pl.String),
        ad=pl.col(ad).cast(pl.String),
        # An ad without a campaign is one of its own.
        campaign=pl.col(campaign or ad).cast(pl.String).fill_null(pl.col(ad).cast(pl.String)),
        clicks=_counts(table, clicks),
        shown=_counts(table, shown) if shown else 1.0,
        time=cells.times(table, time).dt.epoch("ms") if time else 0,
    ).filter(pl.col("shown") > 0)


def from_log(path: Path) -> tuple[Marketplace, BadRows]:
    """A page matches the ads it has shown, and an ad runs from its first time in the log to its last."""
    table = read_table(path, [name for names in _NAMES.values() for name in names])
    log = _read(table)
    if not log["clicks"].sum():
        raise InputError(f"{path}: no clicks, so there are no click rates to learn")
    # Each distinct time stands for an equal share of the run, so an ad seen on one day of seven runs for a seventh.
    moment = pl.col("time").rank("dense")
    log = log.with_columns(
        ad=pl.struct("campaign", "ad").rank("dense") - 1,
        campaign=pl.col("campaign").rank("dense") - 1,
        arrives=(moment - 1) / moment.max(),
        expires=moment / moment.max(),
    )
    totals = pl.col("clicks", "shown").sum()
    pairs = log.group_by("page", "ad").agg(totals).sort("page", "ad")
    pages = pairs.group_by("page", maintain_order=True).agg(totals, pl.len())
    ads = log.group_by("ad").agg(totals, pl.first("campaign"), pl.min("arrives"), pl.max("expires")).sort("ad")
    if len(pairs) > MAX_PAIRS or len(pages) * len(ads) > MAX_PAGES_TIMES_ADS:
        raise InputError(
            f"{path}: {len(pages):,} pages and {len(ads):,} ads in {len(pairs):,} pairs. The limits are "
            f"{MAX_PAIRS:,} pairs and {MAX_PAGES_TIMES_ADS:,} for pages × ads; group the pages by site"
        )

    # One imagined click at the rate of the level above keeps a pair shown twice from having a rate of 0 or 50%.
    overall = float(ads["clicks"].sum()) / float(ads["shown"].sum())
    ad_rate = ((ads["clicks"] + 1) / (ads["shown"] + 1 / overall)).to_numpy()
    pair_ad = pairs["ad"].to_numpy().astype(np.intp)
    rate = (pairs["clicks"].to_numpy() + 1) / (pairs["shown"].to_numpy() + 1 / ad_rate[pair_ad])
    return Marketplace(
        pages["page"].to_list(),
        (pages["shown"] / pages["shown"].sum()).to_numpy(),
        per_click_ads(ads["campaign"].to_list(), np.full(ads["campaign"].n_unique(), overall)),
        ads["arrives"].to_numpy(),
        ads["expires"].to_numpy(),
        np.repeat(np.arange(len(pages)), pages["len"].to_numpy()),
        pair_ad,
        rate,
        rate,
    ), table.bad
