"""The lock file: base digests, git commits and package versions."""
