"""What a person sees when a click link cannot redirect. No page holds anything from the request."""


def _page(title: str, paragraph: str) -> bytes:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="robots" content="noindex">'
        f"<title>{title}</title><h1>{title}</h1><p>{paragraph}</p></html>"
    ).encode()


UNAVAILABLE = _page("This ad is no longer available", "Please go back to the page that you came from.")

# A browser should discard this page. If one shows it, the empty link asks for the same address again.
PREFETCH_DECLINED = _page("One more step", '<a href="">Continue to the advertiser</a>')
