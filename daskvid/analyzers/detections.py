"""What a detector finds in one frame."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Detections:
    """Any number of things found in one frame.

    Parameters
    ----------
    box : array_like of shape (n, 4)
        ``x, y, width, height``, in pixels of the upright, full-size frame.
    score : array_like of shape (n,), optional
        Higher is better. Detections are kept best first.
    label : sequence of n str, or one str for all, optional
    **columns : array_like of shape (n, ...)
        Further values for each detection.

    Examples
    --------
    >>> Detections(box=[[10, 20, 64, 64]], score=[0.9], label="cat")
    Detections(1 with box, score, label)
    """

    __slots__ = ("columns",)

    def __init__(
        self,
        box: ArrayLike = (),
        score: ArrayLike | None = None,
        label: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> None:
        boxes = np.array(box, dtype=np.float32)
        if boxes.size == 0 or boxes.shape == (4,):
            boxes = boxes.reshape(-1, 4)
        if boxes.ndim != 2 or boxes.shape[1] != 4:
            raise ValueError(f"box must be rows of x, y, width, height, not shape {boxes.shape}")
        if "count" in columns:
            raise ValueError("A column can't be called 'count': that is the number of detections")

        found: dict[str, NDArray[Any]] = {"box": boxes}
        if score is not None:
            found["score"] = np.array(score, dtype=np.float32, ndmin=1)
        if label is not None:
            labels = [label] * len(boxes) if isinstance(label, str) else label
            found["label"] = np.array(labels, dtype=str, ndmin=1)
        found |= {name: np.array(values, ndmin=1) for name, values in columns.items()}
        for name, values in found.items():
            if len(values) != len(boxes):
                raise ValueError(f"{name} has {len(values)} values for {len(boxes)} boxes")

        if score is not None and len(boxes) > 1:
            best_first = np.argsort(-found["score"], kind="stable")
            found = {name: values[best_first] for name, values in found.items()}
        self.columns = found

    def __len__(self) -> int:
        return len(self.columns["box"])

    def __getattr__(self, name: str) -> NDArray[Any]:
        if name != "columns" and name in self.columns:
            return self.columns[name]
        raise AttributeError(f"These detections have no {name!r}")

    def __repr__(self) -> str:
        return f"Detections({len(self)} with {', '.join(self.columns)})"
