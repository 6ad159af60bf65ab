"""From the views' shapes to one skeleton in metres."""
