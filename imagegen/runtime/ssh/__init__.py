"""A job's own sshd, and the launchers that go through it."""
