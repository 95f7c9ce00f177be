"""Reading JSON as sloppy senders write it, led by the same types as the exact decoder.

Where the meaning is plain, the result is that of the clean text. Where it is not, a description is left out, and a
restriction takes with it all that it restricts: the deal, the medium, the imp or the whole request.
"""

import json
import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

from msgspec import inspect

from bidshade.errors import InputError
from bidshade.openrtb.request import BAD_IMP, MAX_IMPS, Banner, BidRequest, Deal, Imp, Native, Player, Pmp

T = TypeVar("T")
Reader = Callable[[Any], Any]

_DESCRIPTIONS = {"tmax", "tagid", "pos", "site", "app", "dooh", "device", "ext"}
# What stands in for an unreadable value: one that can lead to no wrong bid.
_SAFEST: dict[tuple[type, str], int] = {
    (BidRequest, "at"): 1, (BidRequest, "cattax"): 2**31, (Imp, "secure"): 1, (Pmp, "private_auction"): 1,
    (Banner, "w"): 0, (Banner, "h"): 0,
}  # fmt: skip
_OLD_NAMES = {"wseats": "wseat", "protocol": "protocols", "apis": "api", "requestnative": "request"}
_TRUTH = {"true": 1, "yes": 1, "false": 0, "no": 0}
_ABSENT: tuple[Any, ...] = (None, "", [])
_LONGEST_KEY = 40


class _UnreadableError(Exception):
    def __init__(self, cause: str, path: str = "") -> None:
        self.cause, self.path = cause, path

    def under(self, step: str) -> "_UnreadableError":
        return _UnreadableError(self.cause, step + self.path)


@lru_cache(maxsize=2048)
def _spelling(key: str) -> str:
    return key.strip().lower().replace("_", "").replace("-", "")


def _members(value: Any) -> dict[str, Any]:
    """An object's members that hold something, under one spelling of their keys."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, dict):
        raise _UnreadableError("must be an object")
    members: dict[str, Any] = {}
    for key, member in value.items():
        if member not in _ABSENT:
            name = _spelling(key[:_LONGEST_KEY])
            if members.setdefault(name, member) is not member and members[name] != member:
                members[name] = _UnreadableError("is given twice, with different values")
    for old in _OLD_NAMES.keys() & members.keys():
        members.setdefault(_OLD_NAMES[old], members[old])
    return members


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        value = [word.strip("\"' ") for word in value.strip("[] ").split(",")]
    elif not isinstance(value, list):
        value = [] if value == {} else [value]
    return [item for item in value if item not in _ABSENT]


def _text(value: Any) -> str:
    if isinstance(value, str):
        # Half of a surrogate pair could not be written back.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return str(value).removesuffix(".0")
    raise _UnreadableError("must be text")


def _number(kind: inspect.IntType | inspect.FloatType, descriptive: bool) -> Reader:
    whole = isinstance(kind, inspect.IntType)

    def read(value: Any) -> float:
        if whole and isinstance(value, str):
            value = _TRUTH.get(value.strip().lower(), value)
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number) or (isinstance(value, bool) and not whole):
            raise _UnreadableError("must be a number")
        if kind.ge == 0:
            number = max(number, 0.0)  # Senders write -1 for "none".
        if (kind.gt is not None and number <= kind.gt) or (kind.le is not None and number > kind.le):
            raise _UnreadableError("is out of range")
        if whole and not (descriptive or number.is_integer()):
            raise _UnreadableError("must be a whole number")
        return int(number) if whole else number

    return read


def _sequence(kind: inspect.ListType | inspect.VarTupleType, descriptive: bool) -> Reader:
    read_item = _reader(kind.item_type, descriptive)
    holds = kind.item_type.cls if isinstance(kind.item_type, inspect.StructType) else None

    def read(value: Any) -> Any:
        given = _items(value)
        if kind.max_length and len(given) > kind.max_length:
            raise _UnreadableError(f"{len(given)} given, and the limit is {kind.max_length}")
        items, errors = [], []
        for index, item in enumerate(given):
            try:
                items.append(read_item(item))
            except _UnreadableError as error:
                errors.append(error.under(f"[{index}]"))
                if holds is Imp:
                    items.append(BAD_IMP)
                elif not (descriptive or holds is Deal):
                    raise errors[0] from None
        if holds is Imp and len(errors) == len(given):
            raise errors[0] if errors else _UnreadableError("is required")
        return items if isinstance(kind, inspect.ListType) else tuple(items)

    return read


def _merge(into: dict[str, Any], name: str, more: Any) -> None:
    if more is not None:
        into[name] = _items(into.get(name)) + _items(more)


def _gather_request(members: dict[str, Any]) -> None:
    """Restrictions that were put one level away still hold."""
    if len(imps := _items(members.get("imp"))) > MAX_IMPS:
        return
    imps = [_members(imp) if isinstance(imp, dict) else imp for imp in imps]
    others = [imp for imp in imps if isinstance(imp, dict)]
    if "pmp" in members:
        # With several imps, nothing says which the deals are for.
        pmp = members["pmp"] if len(imps) == 1 else {"privateauction": _members(members["pmp"]).get("privateauction")}
        for imp in others:
            imp.setdefault("pmp", pmp)
    if isinstance(members.get("restrictions"), dict):
        others.append(_members(members["restrictions"]))
    for name in ("badv", "bcat", "bapp"):
        _merge(members, name, [word for other in others if name in other for word in _items(other[name])] or None)
    members["imp"] = imps


def _gather_imp(members: dict[str, Any]) -> None:
    for media in ("banner", "video", "audio", "native"):
        if "battr" in members and isinstance(members.get(media), dict):
            members[media] = _members(members[media])
            _merge(members[media], "battr", members["battr"])


def _gather_native(members: dict[str, Any]) -> None:
    if isinstance(members.get("request"), dict):
        members["request"] = json.dumps(members["request"])
    elif "assets" in members:
        members.setdefault("request", json.dumps({"assets": members["assets"]}, default=str))


_GATHER: dict[type, Callable[[dict[str, Any]], None]] = {
    BidRequest: _gather_request, Imp: _gather_imp, Native: _gather_native,
}  # fmt: skip


def _is_medium(kind: inspect.Type) -> bool:
    return isinstance(kind, inspect.UnionType) and getattr(kind.types[0], "cls", None) in (Banner, Player, Native)


def _object(kind: inspect.StructType, descriptive: bool) -> Reader:
    fields = {
        _spelling(field.name): (field, _reader(field.type, descriptive or field.name in _DESCRIPTIONS))
        for field in kind.fields
    }
    required = [field.name for field in kind.fields if field.required]
    gather = _GATHER.get(kind.cls)

    def read(value: Any) -> Any:
        members = _members(value)
        if gather:
            gather(members)
        values: dict[str, Any] = {}
        lost_medium = None
        for key, member in members.items():
            if key not in fields:
                continue
            field, read_field = fields[key]
            try:
                if isinstance(member, _UnreadableError):
                    raise member
                values[field.name] = read_field(member)
            except _UnreadableError as error:
                if (kind.cls, field.name) in _SAFEST and (kind.cls is not Banner or "format" in members):
                    values[field.name] = _SAFEST[kind.cls, field.name]
                elif _is_medium(field.type):
                    lost_medium = error.under(f".{field.name}")
                elif not (descriptive or field.name in _DESCRIPTIONS):
                    raise error.under(f".{field.name}") from None
        for name in required:
            if name not in values:
                raise _UnreadableError("is required", f".{name}")
        if lost_medium and not values.keys() & {"banner", "video", "audio", "native"}:
            raise lost_medium
        return kind.cls(**values)

    return read


def _reader(kind: inspect.Type, descriptive: bool) -> Reader:
    if isinstance(kind, inspect.UnionType):
        return _reader(kind.types[0], descriptive)
    if isinstance(kind, inspect.StructType):
        return _object(kind, descriptive)
    if isinstance(kind, inspect.ListType | inspect.VarTupleType):
        return _sequence(kind, descriptive)
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        return _number(kind, descriptive)
    if isinstance(kind, inspect.StrType) and (longest := kind.max_length):
        return lambda value: _text(value)[:longest]
    return _text


@cache
def _reader_of(schema: type) -> Reader:
    return _reader(inspect.type_info(schema), descriptive=False)


def read_json(text: str, schema: type[T]) -> T:
    try:
        result: T = _reader_of(cast(type, schema))(json.loads(text, strict=False))
    except _UnreadableError as error:
        raise InputError(f"{error.path.lstrip('.') or 'the body'}: {error.cause}") from None
    except RecursionError:
        raise InputError("the body: nested too deeply") from None
    except ValueError as error:
        raise InputError(f"the body: not valid JSON: {error}") from None
    return result
