"""Tone-map PQ and HLG pictures to 8-bit BT.709."""

from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from numpy.typing import NDArray

#: The light level of diffuse white in HDR, in cd/m², from ITU-R BT.2408.
_REFERENCE_WHITE = 203
#: Light up to this share of reference white is kept as it is. Brighter light is compressed.
_KNEE = 0.5
_HLG_PEAK, _HLG_GAMMA = 1000, 1.2
_DISPLAY_GAMMA = 2.4
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_LEVELS = 2**16


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def tone_map(signal: NDArray[np.uint16], frame: av.VideoFrame) -> Any:
    """Map `frame`'s 16-bit R'G'B' `signal` by a fixed curve, so no frame affects another."""
    light = cv2.LUT(signal, _signal_to_light(frame.color_trc))
    if frame.color_primaries != ColorPrimaries.BT709:
        light = cv2.transform(light, _BT2020_TO_BT709)
    return cv2.LUT(light, _light_to_display())


@cache
def _signal_to_light(transfer: int) -> NDArray[np.uint16]:
    signal = np.linspace(0, 1, _LEVELS)
    nits = _pq_nits(signal) if transfer == ColorTrc.SMPTE2084 else _hlg_nits(signal)
    light = nits / _REFERENCE_WHITE
    excess = np.maximum(light - _KNEE, 0)
    compressed = np.minimum(light, _KNEE) + excess / (1 + excess / (1 - _KNEE))
    return np.rint(compressed * (_LEVELS - 1)).astype(np.uint16)


@cache
def _light_to_display() -> NDArray[np.uint8]:
    return np.rint(255 * np.linspace(0, 1, _LEVELS) ** (1 / _DISPLAY_GAMMA)).astype(np.uint8)


def _pq_nits(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    """The PQ curve of ITU-R BT.2100."""
    m1, m2, c1, c2, c3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
    root = signal ** (1 / m2)
    return 10_000 * (np.maximum(root - c1, 0) / (c2 - c3 * root)) ** (1 / m1)


def _hlg_nits(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    """The HLG curve of ITU-R BT.2100, with the system gamma applied to each channel."""
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    return _HLG_PEAK * scene**_HLG_GAMMA
