"""Images through a pretrained network, run by timm."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from fstore.api import Column, ColumnOperator, Count, Error, Expression, Input, arrow_function, literal, require, types
from fstore_plugins.embedding.pictures import picture
from fstore_plugins.embedding.pretrained import Loader, Pinned, placed
from fstore_plugins.embedding.vectors import Vectors, array_column, unit


def _libraries() -> list[ModuleType]:
    return [require(name, "image") for name in ("torch", "timm", "safetensors.torch")]


class Network:
    """One of timm's own architectures, with weights from safetensors: neither file can hold code."""

    def __init__(self, config: Path, weights: Path) -> None:
        self._torch, timm, safetensors = _libraries()
        described = json.loads(config.read_text(encoding="utf-8"))
        architecture = described.get("architecture")
        if not isinstance(architecture, str) or not timm.is_model(architecture):
            raise Error(
                f"the model's config.json names no architecture that timm has (it gives {literal(architecture)}). "
                "Use a model saved by timm, such as timm/resnet18.a1_in1k."
            )
        # create_model would let the file's arguments name a checkpoint, which may be a pickle.
        shape = {name: described[name] for name in ("num_classes", "global_pool") if name in described}
        self._model = timm.model_entrypoint(architecture)(pretrained=False, **shape | described.get("model_args", {}))
        self._model.load_state_dict(safetensors.load_file(weights))
        self._model.eval()
        inputs = timm.data.resolve_data_config(pretrained_cfg=described.get("pretrained_cfg", described))
        self._prepare = timm.data.create_transform(**inputs)
        self.dimensions: int = self._run(self._torch.zeros(1, *inputs["input_size"])).shape[1]

    def embed(self, images: Iterable[Any]) -> Vectors:
        return self._run(self._torch.stack([self._prepare(image) for image in images]))

    def _run(self, batch: Any) -> Vectors:
        with self._torch.inference_mode():
            return np.asarray(self._model.forward_head(self._model.forward_features(batch), pre_logits=True).numpy())


_LOADER = Loader(("config.json", "model.safetensors"), "image", Network, _libraries)


@dataclass(frozen=True)
class ImageModel(Pinned):
    dimensions: int


@dataclass(frozen=True)
class EmbedImage(ColumnOperator[ImageModel]):
    """Turn an image, given as a path or a blob, into one array with a pretrained network. Needs the extra `image`.

    The array is what the network's classifier would read. The model is timm's `config.json` and `model.safetensors`,
    from the Hugging Face hub or a folder, and the state pins its revision. Relative paths start at the project's
    folder. An unreadable image is an error that names its row.
    """

    name = "fe_embed_image"
    example = "SELECT fe_embed_image(dot)[1:3] AS start FROM (VALUES ('P3 1 1 255 200 30 30'::BLOB)) t(dot)"
    accepts = "values"

    model: str = "timm/resnet18.a1_in1k"
    """A name on the hub, or a folder."""
    revision: str | None = None
    """A branch, tag or commit on the hub; by default the latest at fit."""
    normalize: bool = True
    """Whether arrays are scaled to length 1."""
    batch_size: Count = 16
    """How many images the model takes at once."""

    def fit(self, x: Column) -> ImageModel:
        if not types.is_text(x.type) and x.type not in ("BLOB", types.NULL):
            raise Error(f"needs a path or a blob, but {x.name} is {x.type}. Build the file's path as text.")
        pinned = _LOADER.pin(self.model, self.revision, x.call.root)
        return ImageModel(**vars(pinned), dimensions=_LOADER.load(pinned, x.call.root).dimensions)

    def apply(self, x: Input, state: ImageModel) -> Expression:
        if x.call.remote and x.type != "BLOB":
            raise Error(
                f"does not open a path that a request names, as {x.name} would. Send the image as base64 text, to a "
                "view that calls fe_embed_image(from_base64(...))."
            )

        def place(row: int | None) -> str:
            return x.name if row is None else f"row {row} of {x.name}"

        def embed(images: pa.Array, rows: pa.Array) -> pa.Array:
            missing = np.asarray(images.is_null())
            result, given = np.zeros((len(images), state.dimensions), np.float32), np.flatnonzero(~missing).tolist()
            with placed(x.call):
                for start in range(0, len(given), self.batch_size):
                    batch = given[start : start + self.batch_size]
                    result[batch] = _LOADER.load(state, x.call.root).embed(
                        picture(images[at].as_py(), x.call.root, place(rows[at].as_py())) for at in batch
                    )
            return array_column(unit(result) if self.normalize else result, missing)

        value = x if x.type == "BLOB" else x.cast("VARCHAR")
        return arrow_function(embed, value, x.call.position, returns=f"FLOAT[{state.dimensions}]")
