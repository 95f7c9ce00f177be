"""The callback rule: when silence may be taken for a loss.

`health.py` holds what is known of each kind of traffic. Bidding processes report to it through `monitor.py` and
obey it through `probes.py`. The worker does both through `silence.py`.
"""
