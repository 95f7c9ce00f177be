"""Choosing the currency to bid in, and converting sellers' floors to it."""

from msgspec import Struct

from bidshade.auction.currency import Rate, rate_table
from bidshade.auction.money import MAX_CPM, MICROS, round_up
from bidshade.config import Settings
from bidshade.openrtb.memo import Memo
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.request import Imp, Words, words


class ConvertedFloor(Struct, frozen=True, gc=False):
    account_micros: int
    bid_micros: int


class Currencies:
    def __init__(self, settings: Settings) -> None:
        self._rates = rate_table(settings.currency, settings.rates)
        self._first_accepted = Memo(self._find_first_accepted)
        self.converted_floors = Memo(self._convert_floor)
        """By the floor's CPM, the floor's currency and the bid's currency. A reason if no bid can meet the floor."""

    def bid_rate(self, accepted: Words, imps: list[Imp]) -> Rate | None:
        """The currency to bid in, or None if we have a rate for none that the seller accepts."""
        if accepted:
            return self._first_accepted[accepted]
        # A seller that lists no currencies may ignore ours, so bid in dollars or in the currency of its floors.
        if "USD" in self._rates:
            return self._rates["USD"]
        return self._first_accepted[tuple(imp.bidfloorcur for imp in imps)]

    def _find_first_accepted(self, accepted: Words) -> Rate | None:
        """The account's currency comes first."""
        accepted_codes = words(accepted) or {"usd"}
        for code, rate in self._rates.items():
            if code.lower() in accepted_codes:
                return rate
        return None

    def _convert_floor(self, key: tuple[float, str, str]) -> ConvertedFloor | NoBid:
        floor_cpm, floor_currency, bid_currency = key
        if not floor_cpm:
            return ConvertedFloor(account_micros=0, bid_micros=0)
        floor_rate = self._rates.get(floor_currency.strip().upper() or "USD")
        if floor_rate is None:
            return NoBid.CURRENCY
        bid_rate = self._rates[bid_currency]
        bid_micros = _convert_rounding_up(round_up(floor_cpm, MICROS), source=floor_rate, target=bid_rate)
        account_micros = bid_rate.to_account(bid_micros)
        if account_micros > MAX_CPM * MICROS:
            return NoBid.FLOOR
        return ConvertedFloor(account_micros=account_micros, bid_micros=bid_micros)


def _convert_rounding_up(micros: int, *, source: Rate, target: Rate) -> int:
    """One exact division, since a detour through the account's currency would round twice."""
    numerator = micros * source.numerator * target.denominator
    denominator = source.denominator * target.numerator
    return (numerator + denominator - 1) // denominator
