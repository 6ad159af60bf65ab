"""The trainer: its settings, its data and its loop."""
