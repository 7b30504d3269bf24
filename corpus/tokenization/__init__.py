"""Merge subword tokens into words, and align them with the original text."""
