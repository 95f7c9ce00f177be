"""Campaigns, creatives and markup."""
