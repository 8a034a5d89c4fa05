"""Deciding what to build, and carrying it out."""
