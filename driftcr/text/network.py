"""Running an encoder: texts to vectors of unit length, on one core."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from threading import Lock

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation
from xxhash import xxh3_128_intdigest

from driftcr.errors import InputError, quote
from driftcr.text.files import EncoderFiles, first_sentence

# The rest of a text is not read. The first limit spares the tokenizer.
MAX_CHARACTERS, MAX_TOKENS = 2000, 128
# Twice as fast as one short text at a time, and larger batches are no faster.
_BATCH_TOKENS = 256
# Texts repeat: about 35 MB of vectors.
_REMEMBERED = 20_000
_ONLY_FATAL = 4


class Network:
    def __init__(self, files: EncoderFiles) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _ONLY_FATAL
        # By a hash of the text, the least recently used first.
        self._known: OrderedDict[int, NDArray[np.float32]] = OrderedDict()
        self._lock = Lock()
        try:
            tokenizer = Tokenizer.from_str(files.tokenizer.decode())
            tokenizer.padding, tokenizer.truncation = None, Truncation(MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(
                files.model, options, providers=["CPUExecutionProvider"]
            )
            self._inputs = [each.name for each in self._session.get_inputs()]
            self.size: int = self._run([self._tokenizer.encode("a " * MAX_TOKENS).ids]).shape[1]
        except Exception as error:
            # These libraries fail in many ways on files that are not theirs.
            raise InputError(
                f"{quote(files.name)} is no usable sentence encoder: {first_sentence(error)}."
            ) from error

    def vectors(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row for each text."""
        texts = [text[:MAX_CHARACTERS] for text in texts]
        keys = [xxh3_128_intdigest(text.encode()) for text in texts]
        with self._lock:
            known = self._known
            new = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
            known.update(zip(new, self._encode(list(new.values())), strict=True))
            found = np.empty((len(keys), self.size), np.float32)
            for row, key in enumerate(keys):
                found[row] = known[key]
                known.move_to_end(key)
            while len(known) > _REMEMBERED:
                known.popitem(last=False)
        return found

    def _encode(self, texts: list[str]) -> list[NDArray[np.float32]]:
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        vectors = np.empty((len(texts), self.size), np.float32)
        for batch in _by_length([len(each) for each in tokens]):
            vectors[batch] = self._run([tokens[at] for at in batch])
        # Copies, so that a remembered one does not keep the others alive.
        return [vector.copy() for vector in vectors]

    def _run(self, tokens: list[list[int]]) -> NDArray[np.float32]:
        ids, mask = np.zeros((2, len(tokens), max(1, *map(len, tokens))), np.int64)
        for row, each in enumerate(tokens):
            ids[row, : len(each)], mask[row, : len(each)] = each, 1
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {n: given[n] for n in given if n in self._inputs})[0]
        pooled = (
            np.einsum("bth,bt->bh", states, mask.astype(np.float32)) if states.ndim == 3 else states
        )
        lengths = np.linalg.norm(pooled, axis=1, keepdims=True)
        return np.asarray(pooled / np.maximum(lengths, 1e-12), np.float32)


def _by_length(lengths: list[int]) -> Iterator[list[int]]:
    """Batches of texts that need little padding."""
    batch: list[int] = []
    for at in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[at] > _BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(at)
    if batch:
        yield batch
