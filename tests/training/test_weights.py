import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bidshade.training import fields
from bidshade.training.keys import KEY_PRIME
from bidshade.training.weights import NOTHING, Weights

MAX_CELLS = 4096


def admit(weights, keys):
    return weights.admit(keys, np.full(len(keys), fields.PLACE, np.uint16), fields.PRIOR_VARIANCES.astype(np.float32))


def distinct_keys(count, seed=0):
    return (1 + np.random.default_rng(seed).choice(KEY_PRIME - 1, count, replace=False)).astype(np.uint32)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 30_000), st.integers(1, 8))
def test_keys_keep_their_weights_while_the_table_grows(seed, count, batches):
    weights, keys = Weights(), distinct_keys(count, seed)
    means = np.arange(count, dtype=np.float32)
    for batch in np.array_split(np.arange(count), batches):
        admit(weights, keys[batch])
        weights.table["mean"][weights.find(keys[batch])] = means[batch]
    found = weights.table[weights.find(keys)]
    is_kept = found["key"] == keys
    assert (found["mean"] == means)[is_kept].all()
    assert len(weights) == np.count_nonzero(is_kept)
    # Cuckoo hashing finds no cell for a key once in a long while.
    assert count - len(weights) <= 1


def test_padding_and_unknown_keys_have_no_weight():
    weights = Weights()
    known, unknown = np.split(distinct_keys(10_000), 2)
    admit(weights, np.append(known, np.uint32(0)))
    assert (weights.find(np.append(unknown, np.uint32(0))) == NOTHING).all()
    assert not any(weights.table[NOTHING].tolist())


def test_a_keys_labels_are_counted_in_order():
    assert admit(Weights(), np.uint32([700, 900, 700, 0, 700])).tolist() == [1, 1, 2, 0, 3]


def test_a_full_table_keeps_the_common_keys():
    weights = Weights(max_cells=MAX_CELLS)
    common, rare = np.split(distinct_keys(50_200), [200])
    admit(weights, common)
    weights.table["mean"][weights.find(common)] = 1
    for batch in np.split(rare, 25):
        admit(weights, np.tile(common, 10))
        admit(weights, batch)
    assert len(weights.table) == MAX_CELLS
    assert len(weights) == np.count_nonzero(weights.table["key"])
    assert (weights.table["mean"][weights.find(common)] == 1).all()


def test_a_full_table_makes_room_for_keys_that_become_common():
    weights = Weights(max_cells=MAX_CELLS)
    new, old = np.split(distinct_keys(20_200), [200])
    admit(weights, np.repeat(old, 5))
    admit(weights, np.tile(new, 50))
    assert (weights.find(new) != NOTHING).mean() > 0.95
