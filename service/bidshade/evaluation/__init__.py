"""Replay, simulations and the demo."""
