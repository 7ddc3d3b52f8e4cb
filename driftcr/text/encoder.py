"""Which encoder a reference was fitted with, and opening that one and no other."""

import hashlib
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from driftcr.errors import InputError, quote

if TYPE_CHECKING:
    from driftcr.text.files import EncoderFiles
    from driftcr.text.network import Network

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
NEEDS_EXTRA = "needs the text extra: pip install 'driftcr[text]'"

# By digest. Monitors share them, and a reloaded reference finds its own here.
_OPEN: dict[str, "Network"] = {}


def can_encode() -> bool:
    return all(map(find_spec, ["huggingface_hub", "onnxruntime", "tokenizers"]))


@dataclass(frozen=True)
class Encoder:
    """`name` is a folder, or a model of the hub at `revision`. `digest` is of its two files."""

    name: str
    revision: str | None
    digest: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]

    @classmethod
    def choose(cls, name: str | None) -> "Encoder":
        files = _read(name or DEFAULT_ENCODER, None)
        encoder = cls(files.name, files.revision, _digest(files))
        encoder._start(files)
        return encoder

    def open(self, elsewhere: str | None = None) -> "Network":
        """`elsewhere` names another place that has the same files."""
        if elsewhere is None and self.digest in _OPEN:
            return _OPEN[self.digest]
        name = elsewhere or self.name
        files = _read(name, self.revision if name == self.name else None)
        if (found := _digest(files)) != self.digest:
            raise InputError(
                f"The encoder {quote(name)} has the hash {found[:12]}, but the reference was "
                f"fitted with {quote(self.name)}, whose hash was {self.digest[:12]}. Give "
                "--encoder a folder with that one, or fit again."
            )
        return self._start(files)

    def _start(self, files: "EncoderFiles") -> "Network":
        from driftcr.text.network import Network

        if self.digest not in _OPEN:
            _OPEN[self.digest] = Network(files)
        return _OPEN[self.digest]


def _read(name: str, revision: str | None) -> "EncoderFiles":
    if not can_encode():
        raise InputError(f"Free text {NEEDS_EXTRA}")
    from driftcr.text.files import read_files

    return read_files(name, revision)


def _digest(files: "EncoderFiles") -> str:
    parts = (hashlib.sha256(part).digest() for part in (files.model, files.tokenizer))
    return hashlib.sha256(b"".join(parts)).hexdigest()
