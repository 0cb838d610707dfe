"""Candidates from translation models."""
