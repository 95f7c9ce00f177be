"""Answers a batch of OpenRTB requests: choose, price, reserve, record."""

from random import getrandbits
from time import monotonic, time

from msgspec import Struct, json

from bidshade.ad_choice.clicks import page_key
from bidshade.api.counters import MODES
from bidshade.api.sellers import Seller
from bidshade.api.service import Service
from bidshade.auction.money import ONE_IMPRESSION, cost_nanos, to_cpm, to_micros
from bidshade.bidder.pricing import each, post_prices, shade_slots, slot_requests
from bidshade.bidder.selection import Slot
from bidshade.openrtb import tokens
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.request import BidRequest
from bidshade.openrtb.response import Bid
from bidshade.openrtb.tokens import Click, Token
from bidshade.shading.decision import Decisions
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.request_features import WIDTH
from bidshade.store.events import Mode, Notice, Record
from bidshade.store.ledger import NoticeKind
from bidshade.targeting.offer import Pricing, bid_price

_SHADE, _EXPLORE, _PROBE, _SHADOW = (int(mode) for mode in (Mode.SHADE, Mode.EXPLORE, Mode.PROBE, Mode.SHADOW))
_MODES = {Pricing.SHADE: _SHADE, Pricing.VALUE: int(Mode.VALUE), Pricing.FIXED: int(Mode.FIXED)}
_TRAFFIC = {(c, m): tokens.traffic_code(c, m) for c in tokens.CHANNELS for m in tokens.MEDIA}
_LONGEST_ID = 128
_TIMED_BATCH, _SLOWEST_BID = 32, 0.0002  # Seconds; anything slower was a stall.
_FEATURE_BYTES = 4 * WIDTH


class Auction(Struct, gc=False):
    request: BidRequest
    seller: Seller
    deadline: float
    """When an answer would be too late, on the monotonic clock."""
    page: str = ""
    currency: str = ""
    bids: list[Bid] | None = None
    shadows: list[dict[str, object]] | None = None


def _shadow_answer(auction: Auction) -> bytes | None:
    if not auction.shadows:
        return None
    return json.encode({"id": auction.request.id, "seatbid": [], "ext": {"shadow": auction.shadows}})


class _Entry(Struct, gc=False):
    auction: Auction
    slot: Slot
    id: int
    flags: int
    mode: int


class Bidder:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._shadow = service.settings.shadow
        self._no_bid = service.counters.no_bids.add
        self._seconds_each = 0.0

    def feedback(self, request: BidRequest) -> list[Notice]:
        """Google reports on earlier bids inside later requests. Its prices are in the account's currency."""
        reader, now, notices = self._service.reader, time(), []
        for item in request.feedback:
            token = reader.verify(item.token)
            if token and not reader.has_expired(token, now):
                self._service.counters.notices.add("feedback")
                to_beat = None if item.min_to_win is None else to_micros(item.min_to_win)
                if item.won:
                    notices.append(reader.win(token, now, NoticeKind.WIN, None, to_beat))
                elif notice := reader.loss(token, now, item.loss_code, to_beat):
                    notices.append(notice)
        return notices

    def answer_all(self, auctions: list[Auction]) -> list[bytes | None]:
        """Each response, or None for no bid."""
        started = monotonic()
        # Answers leave together, and writing them takes about as long as making them.
        self._price(self._select(auctions, started + 2 * len(auctions) * self._seconds_each))
        respond = self._service.playbook.renderer.response
        answers = [
            respond(a.request, a.seller.name, a.currency, a.bids) if a.bids else _shadow_answer(a) for a in auctions
        ]
        if len(auctions) >= _TIMED_BATCH:
            self._seconds_each += (min((monotonic() - started) / len(auctions), _SLOWEST_BID) - self._seconds_each) / 8
        return answers

    def _select(self, auctions: list[Auction], answered_by: float) -> list[_Entry]:
        service, hour = self._service, int(time() // 3600 % 24)
        wallet, select = service.wallet, service.playbook.selector.select
        running = 0 if service.paused else service.playbook.running
        entries = []
        for auction in auctions:
            request, seller = auction.request, auction.seller
            if answered_by > auction.deadline:
                self._no_bid(NoBid.TOO_LATE, len(request.imp))
                continue
            funded = running if self._shadow or not running else wallet.funded[seller.window]
            auction.page, accounts = request.page, wallet.accounts[seller.window]
            for slot in select(request, seller.name, auction.page, running, funded, getrandbits(64), hour):
                if not isinstance(slot, Slot):
                    self._refuse(slot)
                    continue
                flags = seller.flags | _TRAFFIC[request.channel, slot.listing.media] | (request.test and tokens.TEST)
                mode = _MODES[slot.offer.pricing]
                if service.probes.kinds and not request.test:
                    kind = tokens.traffic_kind(seller.name, flags)
                    if service.probes.take(kind, cost_nanos(slot.limit_micros, slot.offer.quantity)):
                        flags, mode = flags | tokens.PROBE, _PROBE if mode == _SHADE else mode
                    elif kind in service.probes.silent:
                        self._no_bid(NoBid.SILENT_TRAFFIC)
                        continue
                ids = service.serial if self._shadow else accounts[slot.listing.campaign_key].lease
                entries.append(_Entry(auction, slot, ids.next_id(), flags, mode))
        return entries

    def _refuse(self, reason: NoBid) -> None:
        out_of_touch = reason is NoBid.BUDGET_SPENT and not self._service.reaches_redis
        self._no_bid(NoBid.NO_LEASE if out_of_touch else reason)

    def _price(self, entries: list[_Entry]) -> None:
        playbook, step = self._service.playbook, self._service.step_micros
        free: list[_Entry] = []
        cautious: list[_Entry] = []
        posted: list[_Entry] = []
        for entry in entries:
            if entry.mode != _SHADE:
                posted.append(entry)
            # Exploring takes a real auction, and its budget is debited for one impression.
            elif self._shadow or entry.flags & tokens.TEST or entry.slot.offer.quantity > ONE_IMPRESSION:
                cautious.append(entry)
            else:
                free.append(entry)
        for group in (free, cautious, posted):
            if group:
                slots = [entry.slot for entry in group]
                requests = slot_requests(slots, [entry.id for entry in group])
                if group is posted:
                    decisions = post_prices(slots, requests, playbook.policy, step)
                else:
                    allowance = playbook.explorer.allowance if group is free else Allowance()
                    decisions = shade_slots(slots, requests, playbook.policy, allowance, step)
                self._place(group, requests.features.tobytes(), decisions)

    def _place(self, entries: list[_Entry], features: bytes, decisions: Decisions) -> None:
        service, now, clock, end = self._service, time(), monotonic(), 0
        count, version, horizon = service.counters.bids.add, service.playbook.model_version, service.horizon_minutes
        seller: Seller | None = None
        made: dict[int, list[Record]] = {}
        for entry, (price, win, explored, shaded, shaded_win) in zip(entries, each(decisions), strict=True):
            end += _FEATURE_BYTES
            auction, slot = entry.auction, entry.slot
            offer, listing, (_, value, probability, arm, arm_probability) = slot.offer, slot.listing, slot.choice
            if not (prices := price and bid_price(offer, price, slot.limit_micros)):
                self._no_bid(NoBid.NO_SURPLUS)
                continue
            if auction.seller is not seller:
                seller = auction.seller
                closes = int(now + seller.window) + 1
                partition = service.recorder.partition(closes)
                records = made.setdefault(closes, [])
            bid, price = prices
            currency = tokens.currency_code(offer.rate.code)
            token = Token(
                entry.flags, closes, horizon, entry.id, price, 0, partition, offer.quantity, 0, seller.code, currency
            )
            mode = _SHADOW if self._shadow else _EXPLORE if explored else entry.mode
            if self._shadow:
                self._withhold(auction, slot, token)
            elif not self._offer(auction, slot, token, bid, clock):
                continue
            count((seller.name, MODES[mode]))
            records.append(
                Record(
                    entry.id, now, features[end - _FEATURE_BYTES : end], value, slot.value_micros, offer.floor_micros,
                    price, win, mode, shaded, shaded_win, version,
                    auction.request.id[:_LONGEST_ID], slot.imp.id[:_LONGEST_ID], seller.name, entry.flags,
                    offer.quantity, auction.page, listing.campaign, listing.creative, probability, arm, arm_probability,
                )
            )  # fmt: skip
        for closes, records in made.items():
            service.recorder.add(closes, records)

    def _withhold(self, auction: Auction, slot: Slot, token: Token) -> None:
        self._no_bid(NoBid.SHADOW)
        shadow = {"impid": slot.imp.id, "price": to_cpm(token.price_micros), "token": self._service.signer.sign(token)}
        auction.shadows = [*(auction.shadows or ()), shadow]

    def _offer(self, auction: Auction, slot: Slot, token: Token, bid_micros: int, clock: float) -> bool:
        """Reserve the money and add the bid to the response, or neither."""
        service, listing, choice = self._service, slot.listing, slot.choice
        account = service.wallet.accounts[auction.seller.window][listing.campaign_key]
        cost = 0 if token.flags & tokens.TEST else cost_nanos(token.price_micros, token.quantity)
        if not service.wallet.reserve(account, cost, token.closes, clock):
            self._refuse(NoBid.BUDGET_SPENT)
            return False
        token.day, token.campaign = account.lease.day, account.key
        signed, click = service.signer.sign(token), ""
        if listing.reports_clicks:
            token.click = Click(listing.ad.key, page_key(auction.page), choice.arm, choice.arm_probability)
            click = service.signer.sign(token)
        bid = service.playbook.renderer.bid(
            choice[0], slot.imp, slot.offer.deal, auction.seller.name, bid_micros, signed, click
        )
        auction.currency, auction.bids = slot.offer.rate.code, [*auction.bids, bid] if auction.bids else [bid]
        return True
