"""Merging the configuration file's changes to a campaign with the edits that were made through the API.

The result is the file's campaign with the API's edits on top, except where the file has changed that very key.
"""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from math import inf
from typing import Any, NamedTuple

from pydantic import ValidationError

from bidshade.campaigns.campaign import Campaign
from bidshade.campaigns.key_paths import Changes, KeyPath, Table, difference, from_table, to_table, with_changes

_BUDGET_KEYS = ("budget", "daily_budget")


class Merge(NamedTuple):
    campaign: Campaign
    changed: list[KeyPath]
    """The keys in which it differs from the campaign that was live."""
    kept: list[KeyPath]
    """The API's edits that still hold against the file."""
    overridden: list[KeyPath]
    """The API's edits of keys that the file has changed since."""
    dropped: list[KeyPath]
    """The API's edits that would make the file's campaign invalid."""


def merge(
    *, last_filed: Campaign | None, filed: Campaign, live: Campaign, newly_stated: Collection[KeyPath] = ()
) -> Merge:
    """`last_filed` is None for a campaign that the API created.

    `newly_stated` are defaults that the file now writes out. Adding `paused = false` is a change of that key.
    """
    base = to_table(last_filed) if last_filed else {}
    file_table = to_table(filed)
    live_table = to_table(live)

    file_edits = {*difference(base, file_table), *newly_stated}
    if last_filed is None:
        file_edits -= _lower_budgets(live_table, than=file_table)

    api_edits = difference(base, live_table)
    uncontested = {path: value for path, value in api_edits.items() if not _is_covered(path, by=file_edits)}
    merged = _with_valid_edits(file_table, uncontested)

    changed = difference(live_table, merged)
    lost = [path for path in api_edits if _value_at(path, merged) != api_edits[path]]
    return Merge(
        campaign=from_table(merged),
        changed=list(changed),
        kept=list(difference(file_table, merged)),
        overridden=[path for path in lost if path not in uncontested],
        dropped=[path for path in lost if path in uncontested],
    )


def _lower_budgets(live: Table, *, than: Table) -> set[KeyPath]:
    """With no earlier file, a raised budget cannot be told from a stale copy of one that was lowered since."""
    return {(key,) for key in _BUDGET_KEYS if live.get(key, inf) < than.get(key, inf)}


def _is_covered(path: KeyPath, *, by: set[KeyPath]) -> bool:
    """Whether the key, or a table that holds it, is among the paths."""
    return any(path[:length] in by for length in range(1, len(path) + 1))


def _value_at(path: KeyPath, table: Table) -> Any:
    for key in path[:-1]:
        table = table.get(key, {})
    return table.get(path[-1])


def _with_valid_edits(table: Table, edits: Changes, depth: int = 0) -> Table:
    """All the edits if the result is valid. Otherwise each key's are tried apart, so that a pause is never lost."""
    edited = with_changes(table, edits)
    with suppress(ValidationError):
        from_table(edited)
        return edited
    if len(edits) == 1:
        return table

    edits_by_key: defaultdict[str, dict[KeyPath, Any]] = defaultdict(dict)
    for path, value in edits.items():
        edits_by_key[path[depth]][path] = value
    for edits_of_key in edits_by_key.values():
        table = _with_valid_edits(table, edits_of_key, depth + 1)
    return table
