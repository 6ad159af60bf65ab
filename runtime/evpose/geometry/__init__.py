"""Cameras, rigs and their files, and the floor."""
