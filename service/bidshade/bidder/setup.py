"""What all the bidding processes of one `serve` start from. Importing it loads no model runtime."""

from dataclasses import dataclass
from pathlib import Path

from bidshade.campaigns.campaign import Configuration


@dataclass(frozen=True, kw_only=True)
class BidderSetup:
    settings: Configuration
    has_config_file: bool
    """Without one, the campaigns that a file gave earlier stay as they are."""
    data_dir: Path
    public_url: str
