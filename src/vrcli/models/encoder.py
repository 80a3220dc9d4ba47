"""The local sentence model behind `--scorer embedding`: finding, downloading and running it."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vrcli.errors import DiskError, ProviderError, UsageError
from vrcli.offline import offline_by_default

MODEL = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
FILES = ("tokenizer.json", "onnx/model.onnx")
WINDOW = 256
"""The most tokens that the model reads at once."""
BATCH = 16

Embed = Callable[[Sequence[str]], Any]
"""Texts to a matrix of unit vectors, one a row."""

_LIBRARIES = ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")
_OWN_COPY = "set VR_EMBEDDING_MODEL to a folder that holds tokenizer.json and model.onnx"


def load() -> Embed:
    """The user's own model, or the default one, which is downloaded once."""
    if not all(map(find_spec, _LIBRARIES)):
        raise UsageError(
            "The embedding scorer is an optional extra. Install it with "
            "`pip install 'vrcli[embedding]'`, or use --scorer words."
        )
    folder = os.environ.get("VR_EMBEDDING_MODEL", "").strip()
    return _encoder(*(_in_folder(Path(folder).expanduser()) if folder else map(_from_hub, FILES)))


def _in_folder(folder: Path) -> Iterator[Path]:
    for name in FILES:
        places = (folder / name, folder / Path(name).name)
        if not (found := next(filter(os.path.isfile, places), None)):
            raise UsageError(f"There is no {Path(name).name} in {folder}. Please {_OWN_COPY}.")
        yield found


def _from_hub(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(MODEL, name, revision=REVISION), str):
        return Path(cached)
    if offline_by_default():
        raise UsageError(
            f"VR_OFFLINE is set, and there is no copy of {MODEL} here. Run this once without "
            f"VR_OFFLINE to download it (91 MB), or {_OWN_COPY}."
        )
    try:
        return Path(hf_hub_download(MODEL, name, revision=REVISION, token=False))
    except Exception as error:  # the client lets its HTTP library's own errors through
        if isinstance(error, OSError) and error.strerror:
            raise DiskError(
                f"Could not save {MODEL}: {error.strerror}. Set HF_HOME to a folder with room."
            ) from None
        raise ProviderError(
            f"Could not download {MODEL} from Hugging Face ({type(error).__name__}). "
            f"Check the connection, or {_OWN_COPY}.",
            "connection",
        ) from None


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
    return vectors / ((vectors**2).sum(axis=-1, keepdims=True) ** 0.5).clip(1e-9)
