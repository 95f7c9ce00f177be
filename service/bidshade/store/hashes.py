"""Hashes that several processes change. These writes also work on a Redis that is full."""

from collections.abc import Callable, Collection, Mapping
from hashlib import sha1

from bidshade.store.connection import Script, Store

_SET_FIELDS = Script(__package__, "set_fields")


async def set_fields(
    store: Store, key: str, values: Mapping[str, bytes], expected: Mapping[str, bytes] | None = None
) -> dict[str, bytes]:
    """Returns what each field holds afterwards. An empty value stands for no field.

    With `expected`, a field is written only if it still holds that.
    """
    changes = [
        {"field": field, "expected_sha1": expected and sha1(expected[field], usedforsecurity=False).hexdigest()}
        for field in values
    ]
    held = await store.one(_SET_FIELDS([key], *values.values(), changes=changes))
    return dict(zip(values, held, strict=True))


async def update(store: Store, key: str, fields: Collection[str], change: Callable[[str, bytes], bytes]) -> set[str]:
    """Pass each field's value through `change`. Returns the fields that no other process changed in between."""
    if not fields:
        return set()
    stored = await store.one(("HMGET", key, *fields))
    before = {field: value or b"" for field, value in zip(fields, stored, strict=True)}
    after = {field: change(field, value) for field, value in before.items()}
    if after == before:
        return set(fields)
    held = await set_fields(store, key, after, expected=before)
    return {field for field in fields if held[field] == after[field]}
