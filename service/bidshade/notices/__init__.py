"""Reading and storing notices, and callback health."""
