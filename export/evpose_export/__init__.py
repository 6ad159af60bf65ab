"""From a checkpoint to a lowered, quantised and verified bundle."""
