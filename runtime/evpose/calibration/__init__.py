"""Finds where the cameras stand, from a person who walks about or from known points."""
