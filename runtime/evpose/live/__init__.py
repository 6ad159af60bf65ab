"""Tracking as the events arrive: cameras, clocks and threads."""
