"""Trains the networks, through the one loop."""
