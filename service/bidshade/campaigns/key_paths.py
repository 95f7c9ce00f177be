"""A campaign as nested tables, in which a path of keys names each value."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from bidshade.campaigns.campaign import Campaign

Table = dict[str, Any]
"""A key that has its default is left out. The creatives are a table too, by id."""
KeyPath = tuple[str, ...]
"""Such as `("creatives", "mrec", "adm")`."""
Changes = Mapping[KeyPath, Any]
"""Each key's new value. None removes the key, and so restores its default."""


def to_table(campaign: Campaign) -> Table:
    return _nest(campaign.model_dump(mode="json", exclude_defaults=True))


def from_table(table: Table) -> Campaign:
    """Raises ValidationError."""
    return Campaign.model_validate(table | {"creatives": list(table["creatives"].values())})


def _nest(fields: Table) -> Table:
    # With `targeting` always there, emptying its last list changes that list alone.
    creatives = {creative["id"]: creative for creative in fields["creatives"]}
    return {"targeting": {}} | fields | {"creatives": creatives}


def stated_defaults(campaign: Campaign) -> list[KeyPath]:
    """The keys that were written out although they have their default, such as `paused = false`."""
    as_written = _nest(campaign.model_dump(mode="json", exclude_unset=True))
    return sorted(difference(to_table(campaign), as_written))


def difference(before: Table, after: Table, prefix: KeyPath = ()) -> Changes:
    """A table that was removed is one change. One that was added is a change for each of its keys."""
    changes: dict[KeyPath, Any] = {}
    for key in before | after:
        path = (*prefix, key)
        value = after.get(key)
        if isinstance(value, dict):
            changes.update(difference(before.get(key, {}), value, path))
        elif value != before.get(key):
            changes[path] = value
    return changes


def with_changes(table: Table, changes: Changes) -> Table:
    changed = deepcopy(table)
    for (*parent_keys, key), value in changes.items():
        parent = changed
        for parent_key in parent_keys:
            parent = parent.setdefault(parent_key, {})
        if value is None:
            parent.pop(key, None)
        else:
            parent[key] = value
    return changed
