"""``xr.open_dataset("a.mp4", engine="daskvid")``.

xarray imports every backend whenever it opens a file, so the engine is imported on use.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

if TYPE_CHECKING:
    from daskvid.engine.arrays import Images


class VideoBackend(BackendEntrypoint):
    """Opens a video as a Dataset with one variable, named after its `format`."""

    description = "Open any video that FFmpeg reads, with exact random access"

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        width: int | None = None,
        height: int | None = None,
        format: str = "rgb",
        stream: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> xr.Dataset:
        from daskvid.engine.arrays import Images
        from daskvid.engine.cluster import capacity
        from daskvid.media.sidecar import load_sidecar
        from daskvid.media.source import Source

        sidecar = load_sidecar(Source.find(filename_or_obj, storage_options), stream)
        images = Images(sidecar, width, height, format)
        array = images.labelled(indexing.LazilyIndexedArray(_FrameArray(images)))
        array.encoding["preferred_chunks"] = {"frame": images.chunks(capacity().total)}
        dataset = array.to_dataset(promote_attrs=True)
        return dataset.drop_vars(drop_variables or (), errors="ignore")

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        from daskvid.media.extensions import is_video_name

        return is_video_name(str(filename_or_obj))


class _FrameArray(BackendArray):
    def __init__(self, images: Images) -> None:
        self.images, self.shape, self.dtype = images, images.shape, np.dtype(np.uint8)

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Any:
        from daskvid.engine.arrays import read_images

        images, chosen = self.images, np.arange(self.shape[0])[key[0]]
        numbers, places = np.unique(chosen, return_inverse=True)
        pixels = read_images(images.sidecar, numbers, images.size, images.format)
        for axis in range(len(key) - 1, 0, -1):
            pixels = pixels[(slice(None),) * axis + (key[axis],)]
        return pixels if np.array_equal(numbers, chosen) else pixels[places]
