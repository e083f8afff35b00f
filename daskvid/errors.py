"""What daskvid raises and warns."""


class VideoError(ValueError):
    """A file can't be read as video. The message names the file and the cause."""


class AudioOnlyError(VideoError):
    """A file has sound but no pictures."""


class DamageError(VideoError):
    """A damaged frame was met under ``errors="raise"``."""


class DamageWarning(UserWarning):
    """Some frames are damaged, or some files could not be read."""
