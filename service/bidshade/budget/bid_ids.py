"""A bid's id is a random block's id followed by its number within the block. A lease is such a block."""

from random import Random

from bidshade.openrtb.tokens import BIDS_A_LEASE, SEQUENCE_BITS


def new_block_id(random: Random) -> int:
    return random.getrandbits(63 - SEQUENCE_BITS)


class UnleasedIds:
    """Ids for bids that spend none of our campaigns' money: `/v1/shade` and shadow mode."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._next = 0

    def take(self) -> int:
        if self._next % BIDS_A_LEASE == 0:
            self._next = new_block_id(self._random) * BIDS_A_LEASE
        self._next += 1
        return self._next - 1
