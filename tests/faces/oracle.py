"""OpenCV's own cascade. It runs in an environment of its own, with the contrib wheel.

    python oracle.py CASCADE IMAGES.npz OPTIONS_JSON

prints the boxes of each image as JSON.
"""

import json
import sys

import cv2
import numpy as np

cascade = cv2.CascadeClassifier(sys.argv[1])
assert not cascade.empty()
options = json.loads(sys.argv[3])
with np.load(sys.argv[2]) as images:
    boxes = [cascade.detectMultiScale(images[name], **options) for name in images.files]
print(json.dumps([sorted(np.reshape(found, (-1, 4)).tolist()) for found in boxes]))
