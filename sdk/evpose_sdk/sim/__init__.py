"""Simulates what event cameras see of people, with the true pose."""
