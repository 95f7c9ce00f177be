"""What operators read: the status, and the metrics."""
