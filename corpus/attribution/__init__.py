"""Compute predictions and attributions for plain texts."""
