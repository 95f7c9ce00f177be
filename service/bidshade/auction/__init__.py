"""Money, labels and win curves. No I/O."""
