"""Where events come from, and where poses go."""
