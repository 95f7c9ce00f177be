"""Moving members that a sender put one level away to where OpenRTB has them. A misplaced restriction still holds."""

import json
from collections.abc import Callable
from typing import Any

from bidshade.openrtb.loose_json import Members, as_items, as_members
from bidshade.openrtb.request import MAX_IMPS, MEDIA_KEYS, BidRequest, Imp, Native

_BLOCK_LISTS = ("badv", "bcat", "bapp")


def _repair_request(request: Members) -> None:
    given_imps = as_items(request.get("imp"))
    if len(given_imps) > MAX_IMPS:
        return  # The reader will refuse the request.
    imps = [as_members(imp) if isinstance(imp, dict) else imp for imp in given_imps]
    request["imp"] = imps
    readable_imps = [imp for imp in imps if isinstance(imp, dict)]

    if "pmp" in request:
        pmp = request["pmp"]
        if len(imps) != 1:
            # Nothing says which imp the deals are for, so only the restriction is kept.
            pmp = {"privateauction": as_members(pmp).get("privateauction")}
        for imp in readable_imps:
            imp.setdefault("pmp", pmp)

    holders = list(readable_imps)
    if isinstance(request.get("restrictions"), dict):
        holders.append(as_members(request["restrictions"]))
    for key in _BLOCK_LISTS:
        misplaced = [entry for holder in holders if key in holder for entry in as_items(holder[key])]
        if misplaced:
            _extend_list(request, key, misplaced)


def _repair_imp(imp: Members) -> None:
    if "battr" not in imp:
        return
    for media in MEDIA_KEYS:
        if isinstance(imp.get(media), dict):
            imp[media] = as_members(imp[media])
            _extend_list(imp[media], "battr", imp["battr"])


def _repair_native(native: Members) -> None:
    """The native request should be JSON text under `request`."""
    if isinstance(native.get("request"), dict):
        native["request"] = json.dumps(native["request"])
    elif "assets" in native:
        native.setdefault("request", json.dumps({"assets": native["assets"]}, default=str))


def _extend_list(members: Members, key: str, more: Any) -> None:
    members[key] = as_items(members.get(key)) + as_items(more)


REPAIRS: dict[type, Callable[[Members], None]] = {
    BidRequest: _repair_request,
    Imp: _repair_imp,
    Native: _repair_native,
}
"""Each changes an object's members in place, before they are read."""
