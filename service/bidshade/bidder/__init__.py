"""The bidding pipeline, its snapshot and its records."""
