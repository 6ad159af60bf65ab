"""Scenes, file writers and measures that the tests and the benchmarks share."""
