"""Corpus scores, and what they are evidence of."""
