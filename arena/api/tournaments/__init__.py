"""Prepare a tournament, run it and store its results."""
