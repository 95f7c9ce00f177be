"""Feature ids, as the service computes them."""

from bidshade.shading.features import encode

__all__ = ["encode"]
