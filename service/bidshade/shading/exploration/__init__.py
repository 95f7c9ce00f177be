"""Bids made for learning's sake: the strategies, what they cost, and the plan and allowance that bound them."""
