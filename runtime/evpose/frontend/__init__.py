"""From raw events to what a detector is shown: synchronise, denoise, surfaces and activity."""
