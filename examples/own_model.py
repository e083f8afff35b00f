"""What do many files show? Run a pretrained classifier over them, in batches.

It needs ``pip install timm``, and downloads ResNet-18 from Hugging Face once.

python examples/own_model.py                                # generated clips
python examples/own_model.py "clips/**/*.mp4" --output out/ # your own, kept as Parquet
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import skimage.data
import timm
import torch
from _clips import pan, write_clip
from PIL import Image

import daskvid as dv


class Subject(dv.Analyzer):
    """The likeliest ImageNet class of a frame, as ``subject_label`` and ``subject_score``."""

    batch_size = 8
    cost = 20

    def __init__(self, model: str) -> None:
        super().__init__()
        self.model_name = model  # Only the name travels to the workers.

    def setup(self) -> None:
        torch.set_num_threads(1)  # Dask supplies the parallelism.
        self.model = timm.create_model(f"hf-hub:{self.model_name}", pretrained=True).eval()
        self.prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(self.model))
        self.classes = timm.data.ImageNetInfo(timm.data.infer_imagenet_subset(self.model))

    @torch.inference_mode()
    def process_batch(self, frames: Sequence[dv.Frame]) -> list[dict[str, str | float]]:
        pictures = [Image.fromarray(frame.image(height=256)) for frame in frames]
        batch = torch.stack([self.prepare(picture) for picture in pictures])
        scores, indices = self.model(batch).softmax(dim=1).max(dim=1)
        return [
            {"label": self.classes.index_to_description(index).split(",")[0], "score": score}
            for index, score in zip(indices.tolist(), scores.tolist(), strict=True)
        ]


def generate(folder: Path) -> Path:
    """Write a clip of a cat, and one that cuts from a cup of coffee to the cat."""
    cat, coffee = pan(skimage.data.chelsea(), 3), pan(skimage.data.coffee(), 3)
    write_clip(folder / "cat.mp4", cat)
    write_clip(folder / "breakfast.mp4", coffee + cat)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", help="files, folders or globs, here or at a URL")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a timm ImageNet model")
    parser.add_argument("--every", default="2fps", help="how often to look (default: 2fps)")
    parser.add_argument("--output", help="a folder for the Parquet tables")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        files, output = given.files or generate(Path(folder)), given.output or Path(folder, "out")
        dv.analyze(files, Subject(given.model), every=given.every).to_parquet(output)
        tree = dv.read(output)
    for clip in tree.leaves if tree.children else ():
        name = clip.relative_to(tree)
        for event in dv.intervals(clip.subject_label, min_duration="1s").itertuples():
            print(f"{name:<20} {event.start:8.1f} to {event.stop:.1f} s  {event.label}")


if __name__ == "__main__":
    main()
