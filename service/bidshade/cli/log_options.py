"""The options that say what a log's columns mean, shared by `replay` and `train`."""

from typing import TYPE_CHECKING, Annotated

import typer

from bidshade.errors import InputError

if TYPE_CHECKING:
    from bidshade.logs import LogOptions

_PANEL = "Your own tables"

Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="The column for a role: value, min_to_win, floor, bid, won, time or id. Repeats.",
        rich_help_panel=_PANEL,
    ),
]
Value = Annotated[
    float | None,
    typer.Option("--value", metavar="CPM", help="What every impression is worth.", rich_help_panel=_PANEL),
]
FeatureColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--feature",
        metavar="NAME",
        help="Another column to learn from, known before the auction. FEATURE=NAME renames it. Repeats.",
        rich_help_panel=_PANEL,
    ),
]


def log_options(columns: list[str] | None, value: float | None, features: list[str] | None) -> "LogOptions":
    from bidshade.logs import LogOptions

    named = {}
    for pair in columns or ():
        role, _, name = pair.partition("=")
        if not name.strip():
            raise InputError(f"--column {pair}: write ROLE=NAME, as in --column value=ecpm")
        named[role.strip().lower().replace("-", "_")] = name
    return LogOptions(named, value, features or ())
