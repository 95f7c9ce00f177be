"""Which ads may bid on an imp, and on what terms."""
