"""Runs inside a build: installs packages around a framework that must not move, and checks the result."""
