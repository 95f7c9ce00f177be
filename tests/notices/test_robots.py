import pytest

from bidshade.notices.robots import Robot, detect_robot

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148"
WINDOWS = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko)"


def android(device):
    return f"Mozilla/5.0 (Linux; Android 15; {device}; wv) AppleWebKit/537.36 Chrome/146.0.0.0 Mobile Safari/537.36"


@pytest.mark.parametrize(
    "user_agent",
    [
        "",
        f"{WINDOWS} Chrome/146.0.0.0 Safari/537.36 Edg/146.0.0.0",
        "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
        f"{IPHONE} [FBAN/FBIOS;FBAV/442.0]",
        f"{IPHONE} [Pinterest/iOS]",
        f"{IPHONE} WhatsApp/2.23.20",
        f"{IPHONE} SogouMobileBrowser/5.28",
        android("Pixel 8") + " MetaIAB Facebook",
        android("CPH2557 Build/AP3A.240617.008"),
        android("CUBOT KingKong 7"),
        "Viber/21.0 CFNetwork/1485 Darwin/23.1.0",
        "Roku/DVP-12.5 (12.5.0.4178)",
        "okhttp/4.12.0",
        "Amazon CloudFront",
    ],
)
def test_browsers_web_views_and_apps_are_people(user_agent):
    assert detect_robot("GET", {b"user-agent": user_agent.encode()}) is None


@pytest.mark.parametrize(
    "user_agent",
    [
        android("Nexus 5X") + " (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
        f"{IPHONE} BingPreview/1.0b",
        f"{WINDOWS} HeadlessChrome/146.0.0.0 Safari/537.36",
        "AdsBot-Google (+http://www.google.com/adsbot.html)",
        "Mediapartners-Google",
        "facebookexternalhit/1.1",
        "WhatsApp/2.23.20 A",
        "Scrapy/2.11.0 (+https://scrapy.org)",
    ],
)
def test_known_crawlers_are_robots(user_agent):
    assert detect_robot("GET", {b"user-agent": user_agent.encode()}) is Robot.CRAWLER


@pytest.mark.parametrize(
    "headers",
    [
        {b"sec-purpose": b"prefetch;prerender"},
        {b"sec-purpose": b"prefetch;anonymous-client-ip"},
        {b"purpose": b"Prefetch"},
        {b"x-purpose": b"preview"},
        {b"x-moz": b"prefetch"},
    ],
)
def test_each_browsers_prefetch_is_recognized(headers):
    assert detect_robot("GET", headers) is Robot.PREFETCH
