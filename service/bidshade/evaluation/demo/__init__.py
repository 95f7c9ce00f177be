"""An exchange that plays a log or a simulated market against a running service."""
