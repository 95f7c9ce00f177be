from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec import msgpack

from bidshade.errors import InputError
from bidshade.store import changes

DTYPES = [
    np.dtype(np.uint8),
    np.dtype(np.float32),
    np.dtype(">i8"),
    np.dtype([("key", np.uint32), ("flag", bool), ("curve", np.float32, (3, 2))]),
    np.dtype([("flag", bool), ("mean", np.float64)], align=True),
]
SHAPES = [(0,), (1,), (7,), (5, 3), (2, 0), (70_001,)]
LAYOUTS = st.dictionaries(st.sampled_from("abc"), st.tuples(st.sampled_from(DTYPES), st.sampled_from(SHAPES)))


def contents(arrays):
    return {name: (each.dtype, each.dtype.isalignedstruct, each.shape, each.tobytes()) for name, each in arrays.items()}


def scribbled(arrays, random, share):
    """Random bytes, which make NaNs too."""
    arrays = changes.copy(arrays)
    for array in arrays.values():
        raw = array.reshape(-1).view(np.uint8)
        places = random.integers(len(raw) or 1, size=int(share * len(raw)))
        raw[places] = random.integers(256, size=len(places))
    return arrays


def patched(before, chunks):
    patcher = changes.Patcher(before)
    for chunk in chunks:
        patcher.apply(chunk)
    return patcher.arrays


@hypothesis_settings(max_examples=50)
@given(st.lists(st.tuples(st.none() | LAYOUTS, st.sampled_from([0, 0.01, 0.5])), min_size=2, max_size=4))
def test_changes_lead_from_any_version_to_the_last_and_leave_it_as_it_was(steps):
    random = np.random.default_rng(0)
    versions = [{}]
    for layouts, share in steps:
        arrays = versions[-1]
        if layouts is not None:
            arrays = {name: np.zeros(shape, dtype) for name, (dtype, shape) in layouts.items()}
        versions.append(scribbled(arrays, random, share))
    links = [list(changes.pack(before, after)) for before, after in pairwise(versions)]

    for start, held in enumerate(versions):
        before = contents(held)
        chunks = [chunk for link in links[start:] for chunk in link]
        assert contents(patched(held, chunks)) == contents(versions[-1])
        assert contents(held) == before


def test_equal_arrays_have_no_changes():
    arrays = {"a": np.array([np.nan, 1]), "strided": np.arange(10)[::2]}
    assert list(changes.pack(changes.copy(arrays), arrays)) == []


def test_unchanged_array_is_shared_and_a_new_one_is_writable():
    before = {"same": np.arange(9), "other": np.arange(9)}
    after = patched(before, changes.pack(before, before | {"other": np.arange(9) + 1}))
    assert after["same"] is before["same"]
    assert after["other"].flags.writeable


def test_no_chunk_is_large():
    arrays = {"one wide row": np.random.default_rng(0).integers(256, size=(1, 6 << 20), dtype=np.uint8)}
    chunks = list(changes.pack({}, arrays))
    assert max(map(len, chunks)) < 2 << 20
    assert contents(patched({}, chunks)) == contents(arrays)


def test_later_format_is_refused():
    with pytest.raises(InputError, match="upgrade it"):
        changes.Patcher({}).apply(msgpack.encode((changes.VERSION + 1, "anything")))
