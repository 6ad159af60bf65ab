"""Bundles, their migrations, and the back ends that run them."""
