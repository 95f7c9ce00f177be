"""The HTML page that `bidshade replay --report` writes."""
