"""What all the bidding processes of one `serve` start from. Importing it loads no model runtime."""

from dataclasses import dataclass
from pathlib import Path

from bidshade.campaigns.campaign import Configuration


@dataclass(frozen=True, kw_only=True)
class BidderSetup:
    settings: Configuration
    config_changed_at: float | None
    """When the configuration file was last written. Without one, the campaigns of an earlier file stay."""
    data_dir: Path
    public_url: str
