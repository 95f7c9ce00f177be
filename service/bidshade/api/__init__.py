"""HTTP alone: routes parse, call the bidding process and reply."""
