"""Markup with our macros in it, split once so that each bid only has to join the parts."""

import re

from msgspec import Struct

from bidshade.campaigns.creative import CLICK_URL, MACROS, WIN_URL

_MACRO = re.compile("(" + "|".join(re.escape(macro) for macro in MACROS) + ")")


class Placeholder(Struct, frozen=True):
    macro: str
    needs_xml_escape: bool
    text_after: str


class Template(Struct, frozen=True):
    head: str
    """The text before the first macro."""
    placeholders: tuple[Placeholder, ...]

    def fill(self, click_url: str, win_url: str, bill_url: str) -> str:
        markup = self.head
        for placeholder in self.placeholders:
            if placeholder.macro == CLICK_URL:
                url = click_url
            elif placeholder.macro == WIN_URL:
                url = win_url
            else:
                url = bill_url
            if placeholder.needs_xml_escape:
                url = url.replace("&", "&amp;")
            markup += url + placeholder.text_after
        return markup

    def size_bytes(self) -> int:
        return len(repr(self))


def parse_template(markup: str, *, is_xml: bool) -> Template:
    # The pattern has a group, so the parts alternate between text and macro.
    parts = _MACRO.split(markup)
    texts = parts[0::2]
    macros = parts[1::2]

    placeholders = []
    in_cdata = False
    for macro, text_before, text_after in zip(macros, texts[:-1], texts[1:], strict=True):
        in_cdata = _ends_in_cdata(text_before, starts_in_cdata=in_cdata)
        placeholders.append(Placeholder(macro=macro, needs_xml_escape=is_xml and not in_cdata, text_after=text_after))
    return Template(head=texts[0], placeholders=tuple(placeholders))


def _ends_in_cdata(text: str, *, starts_in_cdata: bool) -> bool:
    last_opening = text.rfind("<![CDATA[")
    last_closing = text.rfind("]]>")
    if last_opening == -1 and last_closing == -1:
        return starts_in_cdata
    return last_opening > last_closing
