"""The options that `surf` and `Find` share."""

import math
from dataclasses import dataclass
from numbers import Real

DEVICES = ("cpu", "cuda")


@dataclass(frozen=True)
class Options:
    """Checked SURF options. `daskvid.surf` describes each."""

    threshold: float = 400
    upright: bool = False
    extended: bool = False
    device: str = "cpu"

    def __post_init__(self) -> None:
        if not isinstance(self.threshold, Real) or not 0 <= self.threshold < math.inf:
            raise ValueError(f"threshold must be a number from 0 up, not {self.threshold!r}")
        if self.device not in DEVICES:
            raise ValueError(f"device must be 'cpu' or 'cuda', not {self.device!r}")
