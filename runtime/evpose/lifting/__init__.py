"""From a view's keypoints to its 3D shape: the lifter's features and history."""
