"""Joins bids with outcomes and runs the rounds. `process.py` is the place to start."""
