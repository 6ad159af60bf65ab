"""Who is who: association, the tracks' life cycle and the keypoint filters."""
