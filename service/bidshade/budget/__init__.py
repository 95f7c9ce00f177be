"""The ledger, leases and pacing."""
