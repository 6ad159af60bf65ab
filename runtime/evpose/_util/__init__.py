"""Plumbing that knows nothing of poses."""
