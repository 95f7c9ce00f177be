"""Bidding on a past log, round by round."""
