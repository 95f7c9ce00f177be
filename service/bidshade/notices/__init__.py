"""Reading and storing notices, and callback health. `intake.py` is the place to start."""
