"""Scores for checkpoints and bundles."""
