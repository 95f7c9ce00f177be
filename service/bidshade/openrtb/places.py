"""One spelling for domains and countries."""

import re

_HOST = re.compile(
    r"""
    \s*
    (?:[a-z][a-z0-9+-]*://|//)?     # a scheme
    (?:[^/?#@]*@)?                  # a user
    (?:www\.(?=[^./]+\.)|\*?\.)?    # "www." before a whole domain, or a wildcard
    (?P<host>[^/?#:\s]*)
    """,
    re.VERBOSE,
)
_LONGEST_ADDRESS = 300

# ISO 3166-1, and the customary code for Kosovo.
_CODES = """
AD:AND AE:ARE AF:AFG AG:ATG AI:AIA AL:ALB AM:ARM AO:AGO AQ:ATA AR:ARG AS:ASM AT:AUT AU:AUS AW:ABW AX:ALA AZ:AZE BA:BIH
BB:BRB BD:BGD BE:BEL BF:BFA BG:BGR BH:BHR BI:BDI BJ:BEN BL:BLM BM:BMU BN:BRN BO:BOL BQ:BES BR:BRA BS:BHS BT:BTN BV:BVT
BW:BWA BY:BLR BZ:BLZ CA:CAN CC:CCK CD:COD CF:CAF CG:COG CH:CHE CI:CIV CK:COK CL:CHL CM:CMR CN:CHN CO:COL CR:CRI CU:CUB
CV:CPV CW:CUW CX:CXR CY:CYP CZ:CZE DE:DEU DJ:DJI DK:DNK DM:DMA DO:DOM DZ:DZA EC:ECU EE:EST EG:EGY EH:ESH ER:ERI ES:ESP
ET:ETH FI:FIN FJ:FJI FK:FLK FM:FSM FO:FRO FR:FRA GA:GAB GB:GBR GD:GRD GE:GEO GF:GUF GG:GGY GH:GHA GI:GIB GL:GRL GM:GMB
GN:GIN GP:GLP GQ:GNQ GR:GRC GS:SGS GT:GTM GU:GUM GW:GNB GY:GUY HK:HKG HM:HMD HN:HND HR:HRV HT:HTI HU:HUN ID:IDN IE:IRL
IL:ISR IM:IMN IN:IND IO:IOT IQ:IRQ IR:IRN IS:ISL IT:ITA JE:JEY JM:JAM JO:JOR JP:JPN KE:KEN KG:KGZ KH:KHM KI:KIR KM:COM
KN:KNA KP:PRK KR:KOR KW:KWT KY:CYM KZ:KAZ LA:LAO LB:LBN LC:LCA LI:LIE LK:LKA LR:LBR LS:LSO LT:LTU LU:LUX LV:LVA LY:LBY
MA:MAR MC:MCO MD:MDA ME:MNE MF:MAF MG:MDG MH:MHL MK:MKD ML:MLI MM:MMR MN:MNG MO:MAC MP:MNP MQ:MTQ MR:MRT MS:MSR MT:MLT
MU:MUS MV:MDV MW:MWI MX:MEX MY:MYS MZ:MOZ NA:NAM NC:NCL NE:NER NF:NFK NG:NGA NI:NIC NL:NLD NO:NOR NP:NPL NR:NRU NU:NIU
NZ:NZL OM:OMN PA:PAN PE:PER PF:PYF PG:PNG PH:PHL PK:PAK PL:POL PM:SPM PN:PCN PR:PRI PS:PSE PT:PRT PW:PLW PY:PRY QA:QAT
RE:REU RO:ROU RS:SRB RU:RUS RW:RWA SA:SAU SB:SLB SC:SYC SD:SDN SE:SWE SG:SGP SH:SHN SI:SVN SJ:SJM SK:SVK SL:SLE SM:SMR
SN:SEN SO:SOM SR:SUR SS:SSD ST:STP SV:SLV SX:SXM SY:SYR SZ:SWZ TC:TCA TD:TCD TF:ATF TG:TGO TH:THA TJ:TJK TK:TKL TL:TLS
TM:TKM TN:TUN TO:TON TR:TUR TT:TTO TV:TUV TW:TWN TZ:TZA UA:UKR UG:UGA UM:UMI US:USA UY:URY UZ:UZB VA:VAT VC:VCT VE:VEN
VG:VGB VI:VIR VN:VNM VU:VUT WF:WLF WS:WSM XK:XKX YE:YEM YT:MYT ZA:ZAF ZM:ZMB ZW:ZWE
"""


def _three_letter_codes() -> dict[str, str]:
    """By either code of each country."""
    codes = {"UK": "GBR"}  # Not in the standard, but common.
    for pair in _CODES.split():
        two_letters, three_letters = pair.split(":")
        codes[two_letters] = three_letters
        codes[three_letters] = three_letters
    return codes


_COUNTRIES = _three_letter_codes()


def host_of(address: str) -> str:
    """`example.com` from `https://WWW.Example.com:443/page`."""
    match = _HOST.match(address[:_LONGEST_ADDRESS].lower())
    return match["host"].rstrip(".") if match else ""


def spellings(domain: str) -> set[str]:
    """An ASCII domain and its international form. Converting is slow, so it is done to ours, not to a request's."""
    if "xn--" not in domain:
        return {domain}
    return {domain, domain.encode().decode("idna")}


def with_parents(host: str) -> list[str]:
    """`a.example.com`, `example.com` and `com`."""
    labels = host.split(".")
    return [".".join(labels[start:]) for start in range(len(labels))]


def country_code(text: str) -> str | None:
    """The three-letter code. OpenRTB asks for it, and many senders give the two-letter one."""
    return _COUNTRIES.get(text.strip().upper())
