"""Click rates, and the choice among eligible ads."""
