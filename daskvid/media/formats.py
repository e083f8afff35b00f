"""The containers and codecs that can be written, and a user's choice among them."""

import re
from dataclasses import dataclass
from numbers import Real
from pathlib import PurePosixPath
from typing import NamedTuple

from daskvid.media.frame import fit_size

_SPEEDS = (
    *("ultrafast", "superfast", "veryfast", "faster", "fast"),
    *("medium", "slow", "slower", "veryslow"),
)


class Codec(NamedTuple):
    """How one video codec is encoded.

    Attributes
    ----------
    gop
        The most frames from one keyframe to the next.
    presets
        The value of the encoder's option `preset_option`, for each name that a user may give.
    """

    encoder: str
    gop: int
    crf: int | None = None
    max_crf: int = 0
    preset: str = ""
    presets: tuple[tuple[str, str], ...] = ()
    preset_option: str = "preset"


def _named(names: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    return tuple((name, name) for name in names)


def _numbered(*speeds: int) -> tuple[tuple[str, str], ...]:
    """Give numbered presets x264's names too."""
    numbers = _named(tuple(map(str, range(max(speeds) + 1))))
    return (*zip(_SPEEDS, map(str, speeds), strict=True), *numbers)


_PRORES_PROFILES = _named(("proxy", "lt", "standard", "hq", "4444"))
CODECS = {
    "h264": Codec("libx264", 250, 23, 51, "medium", _named(_SPEEDS)),
    "hevc": Codec("libx265", 250, 28, 51, "medium", _named(_SPEEDS)),
    "av1": Codec("libsvtav1", 161, 35, 63, "medium", _numbered(13, 12, 11, 10, 9, 8, 6, 4, 2)),
    "vp9": Codec(
        "libvpx-vp9", 128, 32, 63, "medium", _numbered(8, 6, 5, 4, 3, 2, 1, 0, 0), "cpu-used"
    ),
    "ffv1": Codec("ffv1", 1),
    "prores": Codec("prores_ks", 1, None, 0, "hq", _PRORES_PROFILES, "profile"),
}
_SPELLINGS = {"avc": "h264", "x264": "h264", "h265": "hevc", "x265": "hevc"} | {
    re.sub(r"[\W_]", "", codec.encoder): name for name, codec in CODECS.items()
}


class Container(NamedTuple):
    """A muxer, and the codecs that players expect in it. The first of each is the default."""

    muxer: str
    video: tuple[str, ...]
    audio: tuple[str, ...]


_PCM = tuple(f"pcm_{kind}" for kind in ("s16le", "s24le", "s32le", "f32le", "s16be", "s24be", "u8"))
_MPEG_AUDIO = ("aac", "mp3", "ac3", "eac3", "alac")
_MP4 = Container("mp4", ("h264", "hevc", "av1", "vp9"), (*_MPEG_AUDIO, "opus", "flac"))
CONTAINERS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": Container("mov", ("h264", "hevc", "prores"), (*_MPEG_AUDIO, *_PCM)),
    ".mkv": Container(
        "matroska",
        tuple(CODECS),
        (*_MPEG_AUDIO, "mp2", "opus", "vorbis", "flac", "dts", "truehd", *_PCM),
    ),
    ".webm": Container("webm", ("vp9", "av1"), ("opus", "vorbis")),
}
_AUDIO_CHOICES = ("auto", "none", "copy", "aac", "opus", "flac")


@dataclass(frozen=True)
class Encoding:
    """What a user asked of an output, checked.

    Attributes
    ----------
    deinterlace
        None stands for the frames that are marked as interlaced.
    """

    container: Container
    codec: str
    crf: float | None
    preset: str | None
    width: int | None
    height: int | None
    audio: str
    deinterlace: bool | None

    @classmethod
    def parse(
        cls,
        path: str,
        *,
        codec: str | None,
        crf: float | None,
        preset: str | int | None,
        width: int | None,
        height: int | None,
        audio: bool | str | None,
        deinterlace: bool | None,
    ) -> Encoding:
        """Check the options for a file that will be called `path`."""
        suffix = PurePosixPath(path).suffix.lower()
        if (container := CONTAINERS.get(suffix)) is None:
            raise ValueError(f"{path} must end in .mp4, .mov, .mkv or .webm")
        name = re.sub(r"[\W_]", "", str(container.video[0] if codec is None else codec).lower())
        name = _one_of(_SPELLINGS.get(name, name), tuple(CODECS), "codec")
        _one_of(name, container.video, f"In {suffix}, codec")

        sound = {"true": "auto", "false": "none"}.get(text := str(audio).strip().lower(), text)
        if _one_of(sound, _AUDIO_CHOICES, "audio") in _AUDIO_CHOICES[3:]:
            held = tuple(choice for choice in _AUDIO_CHOICES[3:] if choice in container.audio)
            _one_of(sound, held, f"In {suffix}, audio")
        if deinterlace not in (None, True, False):
            raise ValueError(f"deinterlace must be True, False or None, not {deinterlace!r}")
        if deinterlace is None and name == "ffv1":  # A lossless copy keeps its fields.
            deinterlace = False
        fit_size((1, 1), width, height)
        quality = _checked_crf(crf, name), _checked_preset(preset, name)
        return cls(container, name, *quality, width, height, sound, deinterlace)

    @property
    def is_lossless(self) -> bool:
        return self.codec == "ffv1"


def _one_of(value: str, choices: tuple[str, ...], name: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def _checked_crf(crf: float | None, name: str) -> float | None:
    codec = CODECS[name]
    if crf is None:
        return codec.crf
    if codec.crf is None:
        raise ValueError(f"{name} has no crf to set")
    if not (isinstance(crf, Real) and 0 <= float(crf) <= codec.max_crf):
        raise ValueError(f"crf must be a number from 0 to {codec.max_crf} for {name}, not {crf!r}")
    return float(crf) if name in ("h264", "hevc") else round(crf)


def _checked_preset(preset: str | int | None, name: str) -> str | None:
    presets = dict(CODECS[name].presets)
    if preset is None:
        return presets.get(CODECS[name].preset)
    if not presets:
        raise ValueError(f"{name} has no preset to set")
    return presets[_one_of(re.sub(r"\s", "", str(preset).lower()), tuple(presets), "preset")]
