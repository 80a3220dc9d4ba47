"""The local sentence model behind `--scorer embedding`: finding, downloading and running it."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vrcli.errors import UsageError
from vrcli.models.downloads import Download

FILES = ("tokenizer.json", "onnx/model.onnx")
WINDOW = 256
"""The most tokens that the model reads at once."""
BATCH = 16

Embed = Callable[[Sequence[str]], Any]
"""Texts to a matrix of unit vectors, one a row."""

_LIBRARIES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_OWN_COPY = "set VR_EMBEDDING_MODEL to a folder that holds tokenizer.json and model.onnx"
MODEL = Download(
    "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9", "91 MB", _OWN_COPY
)


def load() -> Embed:
    """The user's own model, or the default one, which is downloaded once."""
    if not all(map(find_spec, _LIBRARIES)):
        raise UsageError(
            "The embedding scorer is an optional extra. Install it with "
            "`pip install '.[embedding]'` in your clone of vr, or use --scorer words."
        )
    folder = os.environ.get("VR_EMBEDDING_MODEL", "").strip()
    return _encoder(*(_in_folder(Path(folder).expanduser()) if folder else map(MODEL.fetch, FILES)))


def on_hand() -> Embed | None:
    """The same model if it is installed and needs no download, else None."""
    if not all(map(find_spec, _LIBRARIES)):
        return None
    own = os.environ.get("VR_EMBEDDING_MODEL", "").strip()
    return load() if own or all(map(MODEL.cached, FILES)) else None


def _in_folder(folder: Path) -> Iterator[Path]:
    for name in FILES:
        places = (folder / name, folder / Path(name).name)
        if not (found := next(filter(os.path.isfile, places), None)):
            raise UsageError(f"There is no {Path(name).name} in {folder}. Please {_OWN_COPY}.")
        yield found


@lru_cache(maxsize=1)
def _encoder(vocabulary: Path, weights: Path) -> Embed:
    # Its official builds report usage to their maker unless told otherwise before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer

    def unusable(error: Exception) -> UsageError:
        return UsageError(
            f"The model in {vocabulary.parent} cannot be used: {str(error)[:200].rstrip('.')}. "
            "Replace it with a sentence model in ONNX form."
        )

    try:
        tokenizer = Tokenizer.from_file(str(vocabulary)).compile()
        model = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])
    except Exception as error:  # neither library has a base class for its errors
        raise unusable(error) from None

    def windows(text: str) -> list[list[int]]:
        ids = tokenizer.encode(text, padding=None, truncation=None).ids
        half = len(text) // 2
        return [ids] if len(ids) <= WINDOW else windows(text[:half]) + windows(text[half:])

    def summed(batch: list[list[int]]) -> Any:
        ids, mask = np.zeros((2, len(batch), max(map(len, batch))), np.int64)
        for at, each in enumerate(batch):
            ids[at, : len(each)], mask[at, : len(each)] = each, 1
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
        try:
            tokens = model.run(None, {each.name: given[each.name] for each in model.get_inputs()})
            return np.einsum("btd,bt->bd", tokens[0], mask.astype(np.float32))
        except Exception as error:
            raise unusable(error) from None

    def embed(texts: Sequence[str]) -> Any:
        # Like lengths go together, so that little of a batch is padding.
        pieces = [(at, ids) for at, text in enumerate(texts) for ids in windows(text)]
        owners, tokens = zip(*sorted(pieces, key=lambda piece: len(piece[1])), strict=True)
        starts = range(0, len(tokens), BATCH)
        sums = np.concatenate([summed(list(tokens[at : at + BATCH])) for at in starts])
        vectors = np.zeros((len(texts), sums.shape[1]), np.float32)
        np.add.at(vectors, list(owners), sums)
        return unit(vectors)

    return embed


def unit(vectors: Any) -> Any:
    """The vectors, each scaled to a length of one."""
    return vectors / ((vectors**2).sum(axis=-1, keepdims=True) ** 0.5).clip(1e-9)
