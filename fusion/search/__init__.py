"""Searches over a pool of candidates, and the scheduler that drives them."""
