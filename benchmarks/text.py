"""Raw text: the shares' error over banking77's 77 intents, and the CPU time of a replay.

python -m benchmarks.text DATA_FOLDER [--encoder NAME|DIR] [--seeds 1] [--only error|cost]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import driftcr
from benchmarks.data import load
from benchmarks.trials import parts, print_head, print_row, shuffled_trial
from driftcr.text.encoder import Encoder

_PEERS = ("counting", "KDEy-LR", "EMQ-LR")
# KDEy takes seconds for a window of 77 classes.
_WINDOWS = 10
_BARE = """
import json, sys, numpy as np, onnxruntime, tokenizers
from driftcr.text.files import read_files
files = read_files(sys.argv[1], None)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(files.model, options)
tokenizer = tokenizers.Tokenizer.from_str(files.tokenizer.decode())
tokenizer.padding = None
encode, by_length = tokenizer.compile().encode, {}
for line in open(sys.argv[2]):
    ids = encode(json.loads(line)["text"]).ids
    by_length.setdefault(len(ids), []).append(ids)
for texts in by_length.values():
    for at in range(0, len(texts), 32):
        ids = np.array(texts[at : at + 32])
        given = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        session.run(None, given)[0].mean(axis=1)
"""


def errors(folder: Path, encoder: Encoder, seed: int) -> list[float]:
    trial = shuffled_trial(folder, "banking77", seed)
    trial = replace(trial, windows=trial.windows[:_WINDOWS])
    reference = driftcr.fit(trial.fields, trial.labels, seed=seed, encoder=encoder.name)
    (ratios, lower, upper), truth = parts(trial.estimates(reference)), trial.truth()
    fields, pool = (
        pd.DataFrame(encoder.open().vectors(frame["text"].tolist())).rename(columns=str)
        for frame in (trial.fields, trial.pool)
    )
    rivals = replace(trial, fields=fields, pool=pool).peers(_PEERS, None)
    held = np.mean((lower <= truth) & (truth <= upper))
    return [*(np.abs(each - truth).mean() for each in (ratios, *rivals)), held]


def costs(folder: Path, encoder: Encoder) -> list[float]:
    """Texts a CPU second of whole processes. No text is repeated, so remembering gains nothing."""
    frame, labels = load(folder, "banking77")
    texts = frame.drop_duplicates().sample(frac=1, random_state=0)
    with tempfile.TemporaryDirectory() as home:
        model, events = f"{home}/model.ref", f"{home}/events.jsonl"
        fitted = texts[:3000]
        driftcr.fit(fitted, labels[fitted.index], encoder=encoder.name).save(model)
        texts.to_json(events, orient="records", lines=True)
        spent = []
        for command in (["-m", "driftcr", "replay", model], ["-c", _BARE, encoder.name]):
            before = os.times().children_user + os.times().children_system
            subprocess.run([sys.executable, *command, events], check=True, capture_output=True)
            spent.append(os.times().children_user + os.times().children_system - before)
    return [len(texts) / spent[0], len(texts) / spent[1], spent[0] / spent[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoder")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", choices=["error", "cost"])
    options = parser.parse_args()
    encoder = Encoder.choose(options.encoder)
    if options.only != "cost":
        print_head("Seed", "driftcr", *_PEERS, "Our intervals hold")
        for seed in range(options.seeds):
            print_row(str(seed), errors(options.folder, encoder, seed), digits=5)
    if options.only != "error":
        print_head("", "replay", "The bare encoder", "Cost over it")
        print_row("Texts a CPU second", costs(options.folder, encoder), digits=2)


if __name__ == "__main__":
    main()
