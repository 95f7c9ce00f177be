"""Redis connections, keys and streams, and the spool and the archive on disk."""
