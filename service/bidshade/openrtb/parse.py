"""Reading a bid request."""

import msgspec

from bidshade.openrtb.exact import DECODER
from bidshade.openrtb.lenient import read_json
from bidshade.openrtb.request import BidRequest


def parse_request(body: bytes) -> BidRequest:
    """Raises InputError, naming the field, for a request with nothing usable in it."""
    try:
        return DECODER.decode(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        # The lenient reader is much slower, so it only gets what the exact decoder refuses.
        return read_json(body.decode("utf-8-sig", errors="replace"), BidRequest)
