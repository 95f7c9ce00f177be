"""What an OpenRTB loss code says about the price to beat."""

from collections.abc import Container
from enum import Enum

WON = 0
UNDER_FLOOR = 100
UNDER_DEAL_FLOOR = 101
HIGHER_BID_WON = 102
DEAL_WON = 103
FILTERED = 200


class LossMeaning(Enum):
    WON = "won"
    OUTBID = "outbid"
    NONE = "none"


def meaning_of(loss_code: int | None, outbid_codes: Container[int] = ()) -> LossMeaning:
    """`outbid_codes` are the exchange's own.

    We never bid under a stated floor, so 100 and 101 mean a hidden one. That says nothing about rivals, but the
    model predicts the price that wins, and a hidden floor raises that price as a rival does.
    """
    if loss_code == WON:
        return LossMeaning.WON
    if loss_code in (HIGHER_BID_WON, UNDER_FLOOR, UNDER_DEAL_FLOOR) or loss_code in outbid_codes:
        return LossMeaning.OUTBID
    return LossMeaning.NONE
