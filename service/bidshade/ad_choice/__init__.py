"""Click rates, and the choice among eligible ads.

`clicks` counts impressions and clicks, and `rates` estimates click rates from the counts. `choice` picks the ad for a
slot: ads valued per mille take turns in a `rotation`, and the `sampler` draws among ads valued per click, as one of
the `strategies` directs. A pair is one ad on one page.
"""
