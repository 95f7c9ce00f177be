"""The bidding pipeline, its snapshot and its records. `pipeline.py` is the place to start."""
