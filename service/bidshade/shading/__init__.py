"""From features to a price: inference, shading and exploration."""
