"""Other video readers, each used as well as it can be.

``python peer.py NAME ARGUMENTS...`` prints the seconds that one takes, beyond its imports, and its
result, as JSON.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec

import numpy as np

CORES = os.process_cpu_count()


def opencv_rgb(cv2, path):
    capture, count = cv2.VideoCapture(path), 0
    while capture.read()[0]:
        count += 1
    return count


def opencv_faces(cv2, path, cascade):
    """The usual loop, on the same full-range luma as daskvid, which spares it a trip via BGR."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    classifier, boxes = cv2.CascadeClassifier(cascade), []
    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_CONVERT_RGB, 0])
    while (luma := capture.read()[1]) is not None:
        gray = cv2.addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219)
        found = classifier.detectMultiScale(gray, 1.1, 3)
        boxes.append(sorted(np.reshape(found, (-1, 4)).tolist()))
    return boxes


def decord_rgb(decord, path, step="1"):
    reader = decord.VideoReader(path)
    if step == "1":
        return sum(reader.next().asnumpy().ndim == 3 for _ in range(len(reader)))
    numbers = list(range(0, len(reader), int(step)))
    batches = (numbers[start : start + 16] for start in range(0, len(numbers), 16))
    return sum(len(reader.get_batch(batch).asnumpy()) for batch in batches)


def torchcodec_rgb(torchcodec, path, step="1"):
    """Split by hand, with a single-threaded decoder for each core."""

    def read(part):
        decoder = torchcodec.decoders.VideoDecoder(path, dimension_order="NHWC")
        numbers = np.array_split(np.arange(0, len(decoder), int(step)), CORES)[part].tolist()
        return sum(decoder[number].ndim == 3 for number in numbers)

    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(read, range(CORES)))


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    module = name.partition("_")[0].replace("opencv", "cv2")
    if not find_spec(module):
        print("null")
        sys.exit()
    library, start = import_module(module), time.perf_counter()
    result = globals()[name](library, *arguments)
    print(json.dumps([time.perf_counter() - start, result]))
