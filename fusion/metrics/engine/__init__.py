"""Transformers for inference on packed batches, with no padding."""
