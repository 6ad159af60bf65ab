# The shipped detector. Give --motion, and val_motion, for real motion capture.
model: gridnet
out: runs/default
