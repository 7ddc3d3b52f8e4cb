"""Getting an encoder's two files, from a folder or from the Hugging Face hub."""

import re
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from driftcr.errors import DriftcrError, InputError, printable, quote

_MODEL, _TOKENIZER = "onnx/model.onnx", "tokenizer.json"
# Who keeps ONNX copies of the well-known encoders.
_OWNER = "Xenova"
_LAYOUT = f"{_TOKENIZER}, and model.onnx or {_MODEL}"


class EncoderFiles(NamedTuple):
    name: str
    revision: str | None
    model: bytes
    tokenizer: bytes


def read_files(name: str, revision: str | None) -> EncoderFiles:
    folder = Path(name).expanduser()
    if folder.exists() or folder.is_absolute() or name.startswith("."):
        folder = folder.absolute()
        model = folder / (_MODEL if (folder / _MODEL).exists() else "model.onnx")
        return EncoderFiles(str(folder), None, _read(model), _read(folder / _TOKENIZER))
    name = name if "/" in name else f"{_OWNER}/{name}"
    tokenizer = _fetch(name, _TOKENIZER, revision)
    # The hub's cache names each folder after its commit.
    revision = tokenizer.parent.name
    return EncoderFiles(name, revision, _read(_fetch(name, _MODEL, revision)), _read(tokenizer))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the encoder's file {printable(str(path))}: {error.strerror}. "
            f"Give --encoder a folder that has {_LAYOUT}."
        ) from error


def _fetch(name: str, file: str, revision: str | None) -> Path:
    """What was downloaded once needs no network again."""
    try:
        cached = try_to_load_from_cache(name, file, revision=revision)
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(name, file, revision=revision)
        )
    except Exception as error:
        # The hub's client lets its HTTP library's errors through.
        why = first_sentence(error.__cause__ or error)
        pinned = f" --revision {printable(revision)}" if revision else ""
        raise DriftcrError(
            f"The encoder {quote(name)} is no folder, and its {file} could not be downloaded from "
            f"the Hugging Face hub: {why}. Check the name and the network, or download it on "
            f"another machine and give --encoder its folder: hf download {printable(name)}{pinned} "
            f"{_TOKENIZER} {_MODEL} --local-dir FOLDER"
        ) from error


def first_sentence(error: BaseException) -> str:
    return printable(re.split(r"\.\s|\n", str(error))[0][:300].rstrip(".")) or type(error).__name__
