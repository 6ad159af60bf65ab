"""Watches the rig while it tracks."""
