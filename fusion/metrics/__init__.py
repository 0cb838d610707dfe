"""Metrics and the objective built from them. Only the neural ones import torch."""
