"""`/v1/shade` and `/v1/outcomes`: prices for a buyer that has a bidder of its own."""

from itertools import islice
from time import time
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from bidshade.api.batcher import Batcher
from bidshade.api.counters import MODES
from bidshade.api.http import Refusal, decode
from bidshade.api.service import Service
from bidshade.auction.money import MAX_CPM, MICROS, ONE_IMPRESSION, round_up, to_micros
from bidshade.bidder.pricing import each
from bidshade.openrtb import losses
from bidshade.openrtb.nobid import NoBid
from bidshade.openrtb.tokens import Token, currency_code
from bidshade.shading.decision import decide
from bidshade.shading.exploration.allowance import Allowance
from bidshade.shading.features import MAX_FEATURES, FeatureValue, encode
from bidshade.shading.rows import Requests
from bidshade.store.events import Mode, Notice, Record
from bidshade.store.ledger import NoticeKind

MAX_BATCH = 10_000
Cpm = Annotated[float, Meta(ge=0, le=MAX_CPM)]


class ShadeRequest(Struct, gc=False, forbid_unknown_fields=True):
    value: Cpm
    id: Annotated[str, Meta(max_length=256)] | int | None = None
    floor: Cpm | None = None
    features: Annotated[dict[str, FeatureValue], Meta(max_length=MAX_FEATURES)] | None = None


class ShadeResponse(Struct, gc=False):
    id: str | int | None
    price: float | None
    win_probability: float
    mode: str
    token: str


class Report(Struct, gc=False, forbid_unknown_fields=True):
    token: str
    won: bool
    min_to_win: Cpm | None = None
    loss_code: int | None = None
    price: Annotated[float, Meta(gt=0, le=MAX_CPM)] | None = None
    id: str | int | None = None


class Rejection(Struct):
    index: int
    reason: Literal["forged", "expired", "no_price"]


class Receipt(Struct):
    accepted: int
    late: int
    rejected: list[Rejection]


ShadeRequests = ShadeRequest | Annotated[list[ShadeRequest], Meta(max_length=MAX_BATCH)]
Reports = Report | Annotated[list[Report], Meta(max_length=MAX_BATCH)]
_SHADE_DECODER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(ShadeRequests, strict=False)
_REPORT_DECODER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(Reports, strict=False)


async def shade(batcher: Batcher[list[ShadeRequest], list[ShadeResponse]], body: bytes) -> bytes:
    given = decode(_SHADE_DECODER, body)
    answers = await batcher.ask(given if isinstance(given, list) else [given]) if given != [] else []
    return msgspec.json.encode(answers if isinstance(given, list) else answers[0])


def answer_all(service: Service, lists: list[list[ShadeRequest]]) -> list[list[ShadeResponse]]:
    answers = iter(_decide(service, [item for items in lists for item in items]))
    return [list(islice(answers, len(items))) for items in lists]


def _decide(service: Service, items: list[ShadeRequest]) -> list[ShadeResponse]:
    settings, playbook, now = service.settings, service.playbook, time()
    ids = [service.serial.next_id() for _ in items]
    values = [-round_up(-item.value, MICROS) for item in items]
    floors = [round_up(item.floor or 0, MICROS) for item in items]
    features = encode([item.features or {} for item in items])
    requests = Requests(np.array(ids, np.uint64), features, np.array(values), np.array(floors))
    limit = 0 if service.paused else to_micros(settings.max_bid_cpm or MAX_CPM)
    allowance = Allowance() if settings.shadow or service.paused else playbook.explorer.allowance
    decisions = decide(playbook.policy, allowance, requests, service.step_micros, np.full(len(items), limit))

    closes = int(now + settings.notice_window_seconds) + 1
    partition, currency = service.recorder.partition(closes), currency_code(settings.currency)
    token = Token(0, closes, service.horizon_minutes, 0, 0, 0, partition, ONE_IMPRESSION, 0, 0, currency)
    packed, width, end = features.tobytes(), 4 * features.shape[1], 0
    usual = Mode.SHADOW if settings.shadow else Mode.SHADE
    answers, records = [], []
    for item, number, value, floor, decision in zip(items, ids, values, floors, each(decisions), strict=True):
        price, win, explored, shaded, shaded_win = decision
        mode = Mode.EXPLORE if explored else usual
        end += width
        token.id, token.price_micros = number, price
        answers.append(ShadeResponse(item.id, price / MICROS or None, win, MODES[mode], service.signer.sign(token)))
        record = Record(
            number, now, packed[end - width : end], value, value, floor, price, win, mode, shaded, shaded_win,
            playbook.model_version, "" if item.id is None else str(item.id),
        )  # fmt: skip
        records.append(record)
        if price:
            service.counters.bids.add(("", MODES[mode]))
        else:
            service.counters.no_bids.add(NoBid.PAUSED if service.paused else NoBid.NO_SURPLUS)
    service.recorder.add(closes, records)
    return answers


async def report(service: Service, body: bytes) -> bytes:
    """One bad token does not cost the other outcomes of its list."""
    given = decode(_REPORT_DECODER, body)
    reader, now = service.reader, time()
    notices: list[Notice] = []
    rejected = []
    items: list[Report] = given if isinstance(given, list) else [given]
    for index, item in enumerate(items):
        token = reader.verify(item.token)
        if token is None or token.click:
            rejected.append(Rejection(index, "forged"))
        elif reader.has_expired(token, now):
            rejected.append(Rejection(index, "expired"))
        elif item.price is None and (service.settings.shadow or not token.price_micros) and not token.campaign:
            if item.won or token.price_micros:  # Otherwise no bid was made, and there is nothing to learn.
                rejected.append(Rejection(index, "no_price"))
        elif notice := _notice(service, token, item, now):
            notices.append(notice)
    if rejected and len(rejected) == len(items):
        raise Refusal(400, f"no outcome can be used: `$[0]` is rejected as {rejected[0].reason}")
    service.counters.notices.add("outcome", len(notices))
    if notices and not await service.postbox.post(notices):
        raise Refusal(503, "the outcomes could not be stored; send them again")
    return msgspec.json.encode(Receipt(len(notices), sum(notice.outcome.late for notice in notices), rejected))


def _notice(service: Service, token: Token, item: Report, now: float) -> Notice | None:
    price = None if item.price is None else to_micros(item.price)
    if price and not token.campaign:
        token.price_micros = price
    to_beat = None if item.min_to_win is None else to_micros(item.min_to_win)
    if item.won:
        return service.reader.win(token, now, NoticeKind.WIN, price, to_beat)
    return service.reader.loss(token, now, item.loss_code or losses.HIGHER_BID_WON, to_beat)
