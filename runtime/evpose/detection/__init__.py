"""ROIs, running the detector on them, and decoding its keypoints."""
