"""What a win, billing, loss or click notice, Google's feedback or a reported outcome means."""

from bidshade.api.counters import Counters
from bidshade.api.sellers import FORMER, sellers_by_code
from bidshade.auction.currency import rate_table
from bidshade.auction.labels import UNKNOWN
from bidshade.auction.money import cost_nanos
from bidshade.config import Settings
from bidshade.openrtb import macros, tokens
from bidshade.openrtb.google import PriceKeys
from bidshade.openrtb.losses import Evidence, evidence
from bidshade.openrtb.tokens import Signer, Token
from bidshade.store.events import Notice, Outcome, Verdict
from bidshade.store.ledger import NoticeKind, Posting


class NoticeReader:
    def __init__(self, settings: Settings, signer: Signer, counters: Counters) -> None:
        self._signer, self._anomalies = signer, counters.anomalies
        self._sellers = sellers_by_code(settings)
        rates = rate_table(settings.currency, settings.rates)
        self._rates = {tokens.currency_code(code): rate for code, rate in rates.items()}
        self._heard: dict[tuple[int, int], float] = {}

    def verify(self, text: str) -> Token | None:
        token = self._signer.verify(text)
        if token is None:
            self._anomalies.add("forged")
        return token

    def has_expired(self, token: Token, now: float) -> bool:
        if expired := now > token.expires:
            self._anomalies.add("expired")
        return expired

    def heard(self) -> dict[str, tuple[float, bool]]:
        """For each kind of traffic: its last notice that is not yet reported, and whether all were for probes."""
        heard: dict[str, tuple[float, bool]] = {}
        for (code, flags), at in self._heard.items():
            kind = tokens.traffic_kind(self._sellers.get(code, FORMER).name, flags)
            last, only_probes = heard.get(kind, (0.0, True))
            heard[kind] = (max(at, last), only_probes and bool(flags & tokens.PROBE))
        return heard

    def forget_heard(self, before: float) -> None:
        self._heard = {key: at for key, at in self._heard.items() if at >= before}

    def _price(self, token: Token, text: str, keys: PriceKeys | None) -> int | None:
        micros, rate = macros.read_price(text, keys), self._rates.get(token.currency)
        return None if micros is None or rate is None else rate.to_account(micros)

    def from_url(self, kind: NoticeKind, token: Token, query: dict[str, str], now: float) -> Notice | None:
        """None for a notice that changes nothing."""
        if macros.is_audit(query.get("l" if kind == NoticeKind.LOSS else "p", "")):
            self._anomalies.add("audit")
            return self._notice(token, now, Verdict.VOID)
        to_beat = self._price(token, query["m"], None) if "m" in query else None
        if kind == NoticeKind.LOSS:
            return self.loss(token, now, macros.read_loss_code(query.get("l", "")), to_beat)
        price = self._price(token, query.get("p", ""), self._sellers.get(token.exchange, FORMER).price_keys)
        quantity = macros.read_quantity(query["q"]) if "q" in query else None
        if price is None:
            self._anomalies.add("no_price")
        return self.win(token, now, kind, price, to_beat, quantity)

    def win(
        self,
        token: Token,
        now: float,
        kind: NoticeKind,
        price: int | None,
        to_beat: int | None,
        quantity: int | None = None,
    ) -> Notice:
        if price is not None and price > token.price_micros:
            self._anomalies.add("above_bid")
            price = token.price_micros
        amount = UNKNOWN
        if price is not None or quantity is not None:
            amount = cost_nanos(
                token.price_micros if price is None else price,
                token.quantity if quantity is None else min(quantity, token.quantity),
            )
        verdict = Verdict.BILLED if kind == NoticeKind.BILL else Verdict.WON
        return self._notice(token, now, verdict, kind, to_beat, price, amount)

    def loss(self, token: Token, now: float, code: int | None, to_beat: int | None) -> Notice | None:
        says = evidence(code, self._sellers.get(token.exchange, FORMER).settings.outbid_codes)
        if says == Evidence.WON:
            return None  # Code 0 is no loss, and only a win notice may charge.
        return self._notice(
            token, now, Verdict.OUTBID if says == Evidence.OUTBID else Verdict.VOID, NoticeKind.LOSS, to_beat
        )

    def click(self, token: Token, now: float) -> Notice:
        return self._notice(token, now, Verdict.CLICK, NoticeKind.CLICK)

    def _notice(
        self,
        token: Token,
        now: float,
        verdict: Verdict,
        kind: NoticeKind | None = None,
        to_beat: int | None = None,
        price: int | None = None,
        amount: int = UNKNOWN,
    ) -> Notice:
        late, posting = now > token.closes, None
        if late and verdict != Verdict.CLICK and verdict != Verdict.BILLED:
            self._anomalies.add("late")
        if kind is not None and token.campaign and not token.flags & tokens.TEST:
            bill_by = 0
            if token.flags & tokens.BILLS:
                exchange = self._sellers.get(token.exchange, FORMER).settings
                bill_by = int(now + exchange.billing_deadline_seconds + 1)
            reserved = cost_nanos(token.price_micros, token.quantity)
            forget_at = token.expires + 15 * token.horizon_minutes
            posting = Posting(kind, token.campaign, token.id, token.day, reserved, amount, late, bill_by, forget_at)
            if kind != NoticeKind.CLICK:
                self._heard[token.exchange, token.flags] = now
        outcome = Outcome(
            token.id,
            verdict,
            token.price_micros,
            UNKNOWN if to_beat is None else to_beat,
            UNKNOWN if price is None else price,
            late,
            True,
            token.campaign,
            token.click,
        )
        return Notice(now, token.partition, token.closes, outcome, posting)
