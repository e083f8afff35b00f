"""OpenCV's SIFT, in the layout of SURF's points and descriptors."""

import cv2
import numpy as np

from daskvid.vision.points import (
    ANGLE,
    COLUMNS,
    RESPONSE,
    SIZE,
    Floats,
    Gray,
    X,
    Y,
    strongest_first,
)

LENGTH = 128


def features(gray: Gray) -> tuple[Floats, Floats]:
    """Return the points of a grey image, strongest first, and their unit descriptors."""
    keypoints, histograms = cv2.SIFT.create().detectAndCompute(gray, None)
    points = np.zeros((len(keypoints), COLUMNS), np.float32)
    if not keypoints:
        return points, np.empty((0, LENGTH), np.float32)
    points[:, [X, Y, SIZE, ANGLE, RESPONSE]] = [
        (*point.pt, point.size, point.angle, point.response) for point in keypoints
    ]
    order = strongest_first(points)
    descriptors = np.asarray(histograms, dtype=np.float32)[order]
    return points[order], descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True)
