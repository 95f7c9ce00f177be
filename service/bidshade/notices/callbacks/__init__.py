"""The callback rule: how long a kind of traffic's notices take, and what its silence means.

Bidding processes keep a `NoticeHistory` of each kind, through `monitor.py`. Workers keep a `JoinHistory`, through
`silence.py`. `health.py` draws the conclusions from both, for money, labels, tokens, probes and alerts.
"""
