"""Detection with a boosted cascade of local binary patterns, giving the boxes that OpenCV does."""
