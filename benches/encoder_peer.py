"""Times OpenVINO on the default model's encoder, and holds its features and watchpost's against float32.

Run `cargo bench --bench product -- model` first. Needs torch, transformers, pillow, openvino and nncf.
With CI=true, as here, the last two send no telemetry.
    CI=true python benches/encoder_peer.py CHECKPOINT
"""

import statistics
import sys
import time
from pathlib import Path

import nncf
import numpy as np
import openvino
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

TARGET = Path(__file__).resolve().parent.parent / "target"
ROUNDS = 15


class Encoder(torch.nn.Module):
    """The vision tower and the projector, for one whole tile."""

    def __init__(self, checkpoint: str) -> None:
        super().__init__()
        model = AutoModelForImageTextToText.from_pretrained(checkpoint, dtype=torch.float32).model
        self.tower, self.projector = model.vision_model, model.connector

    def forward(self, tile: torch.Tensor) -> torch.Tensor:
        embeddings = self.tower.embeddings
        hidden = embeddings.patch_embedding(tile).flatten(2).transpose(1, 2) + embeddings.position_embedding.weight
        return self.projector(self.tower.post_layernorm(self.tower.encoder(hidden).last_hidden_state))


def cosine(found: list[np.ndarray], exact: list[np.ndarray]) -> float:
    """The mean over all tokens."""
    expected = torch.tensor(np.concatenate(exact))
    return float(torch.cosine_similarity(torch.tensor(np.stack(found)).reshape(expected.shape), expected, dim=2).mean())


def main(checkpoint: str) -> None:
    encoder, processor = Encoder(checkpoint).eval(), AutoProcessor.from_pretrained(checkpoint).image_processor
    ours = sorted(TARGET.glob("bench/*.features"))
    pictures = [Image.open(TARGET / "samples" / path.stem) for path in ours]
    tiles = [processor(picture, do_image_splitting=False, return_tensors="pt").pixel_values[0] for picture in pictures]
    with torch.no_grad():
        exact = [encoder(tile).numpy() for tile in tiles]
    print(f"watchpost  cosine {cosine([np.fromfile(path, np.float32) for path in ours], exact):.4f}")

    floats = openvino.convert_model(torch.export.export(encoder, (tiles[0],)), input=list(tiles[0].shape))
    # It is calibrated on the pictures that it is judged on, which can only favour it.
    int8 = nncf.quantize(floats, nncf.Dataset(tiles), model_type=nncf.ModelType.TRANSFORMER, subset_size=len(tiles))
    for name, model in [("floats", floats), ("int8", int8)]:
        compiled, seconds = openvino.compile_model(model, "CPU", {"PERFORMANCE_HINT": "LATENCY"}), []
        for _ in range(ROUNDS):
            began = time.perf_counter()
            compiled(tiles[0])
            seconds.append(time.perf_counter() - began)
        found = [compiled(tile)[0] for tile in tiles]
        rest = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        print(f"OpenVINO {name} ({rest})  cosine {cosine(found, exact):.4f}  {statistics.median(seconds):.3f} s")


if __name__ == "__main__":
    main(sys.argv[1])
