"""Free text, through the real encoder."""

import csv
import json
import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache

import driftcr
from driftcr.fitting.suspects import is_free_text
from driftcr.fitting.training import read_training
from driftcr.text import encoder as encoders
from driftcr.text.network import Network
from tests.support.daemon import run_driftcr
from tests.support.texts import KNOWN, events, messages, real_encoder, text_reference


@pytest.fixture
def folder(tmp_path):
    """A copy of the encoder, as `hf download --local-dir` leaves it."""
    encoder = real_encoder()
    (tmp_path / "encoder/onnx").mkdir(parents=True)
    for file in ("tokenizer.json", "onnx/model.onnx"):
        cached = try_to_load_from_cache(encoder.name, file, revision=encoder.revision)
        (shutil.copy if file.endswith("json") else os.symlink)(cached, tmp_path / "encoder" / file)
    return tmp_path / "encoder"


def write_csv(path, texts, topics):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([("message", "topic"), *zip(texts, topics, strict=True)])


def test_a_change_of_mix_is_measured_and_trusted():
    texts, topics = messages(300, {"card": 0.1, "transfer": 0.2, "login": 0.7}, seed=1)
    estimate = text_reference().estimate(events(texts))
    assert estimate.ratios["login"] == pytest.approx(topics.count("login") / 300, abs=0.01)
    assert (estimate.trusted, estimate.unknown_lower) == (True, 0)


def test_a_new_topic_is_the_unknown_share():
    texts, topics = messages(400, {"card": 0.3, "transfer": 0.3, "login": 0.2, "mortgage": 0.2})
    estimate = text_reference().estimate(events(texts))
    assert 0.05 < estimate.unknown_lower < topics.count("mortgage") / 400 < estimate.unknown_upper
    assert not estimate.trusted


def test_a_change_of_language_is_a_misfit_that_names_the_field():
    real_encoder()
    rng = np.random.default_rng(0)

    def beside_others(texts):
        return {"message": texts, "age": rng.normal(40, 9, len(texts))}

    texts, topics = messages(500)
    reference = driftcr.fit(beside_others(texts), topics)
    assert "'message' is read as free text" in reference.describe()["warnings"][0]
    estimate = reference.estimate(beside_others(messages(200, {"german": 1})[0]))
    assert not estimate.trusted
    assert estimate.field_shift["message"] > 8 > 4 > estimate.field_shift["age"]


def test_any_text_is_an_event_and_only_an_array_or_object_is_rejected():
    missing = ["", "  ", None, "N/A"]
    odd = ["😀🎉", "卡丢了", "\0\u200b", "\ud83d", b"\xffcard", 12.5, "[SEP]", "x" * 5_000_000]
    found = text_reference().schema.encode(events([*missing, *odd, ["secret"], {"a": "secret"}]))
    assert found.rows.missing[:, 0].tolist() == [True] * len(missing) + [False] * len(odd)
    assert np.isfinite(found.rows.values).all()
    assert [reject.reason for reject in found.rejects] == ["wrong_type"] * 2
    assert "secret" not in str(found.rejects)


def test_a_text_is_read_up_to_128_tokens_whatever_its_neighbours():
    network = real_encoder().open()
    early, late = (
        network.vectors(["a " * n + end for end in ("card", "loan")]) for n in (125, 126)
    )
    assert np.abs(early[0] - early[1]).max() > 1e-3 > 1e-6 > np.abs(late[0] - late[1]).max()
    # The tokenizer ignores case, and the memory of texts does not.
    alone, padded = network.vectors(["Lost it"]), network.vectors(["lost IT", "word " * 30])
    assert padded[0] == pytest.approx(alone[0], abs=1e-5)


def test_a_repeated_text_is_encoded_once_within_a_bounded_memory(monkeypatch):
    network, encoded, run = real_encoder().open(), [], Network._run
    monkeypatch.setattr(Network, "_run", lambda self, ids: encoded.extend(ids) or run(self, ids))
    monkeypatch.setattr(network, "_known", type(network._known)())
    monkeypatch.setattr("driftcr.text.network._REMEMBERED", 2)
    first = network.vectors(["one", "two", "three", "one"])
    assert (network.vectors(["three", "one"]) == first[2:]).all()
    assert len(encoded) == 3
    network.vectors(["two"])
    assert len(encoded) == 4


@pytest.mark.parametrize(
    ("values", "is_text"),
    [
        ([f"Where is parcel {n} now?" for n in range(300)] * 5, True),
        ([f"我的银行卡丢了，请帮我挂失{n}" for n in range(300)], True),  # noqa: RUF001
        ([f"Department of thing {n % 30}" for n in range(300)], False),
        ([f"{n % 28 + 1} Mar 2024 14:{n % 60:02}" for n in range(300)], False),
        ([f"a{n}f-77c1-4e2b" for n in range(300)], False),
        ([f'{{"kind": "a", "code": "b{n}"}}' for n in range(300)], False),
    ],
)
def test_free_text_is_told_from_categories_times_and_codes(values, is_text):
    assert is_free_text(Counter(values)) == is_text


def test_options_overrule_what_is_recognised():
    real_encoder()
    texts, topics = messages(300)
    columns = {"message": texts, "word": [text.split()[-1] for text in texts]}
    training = read_training(columns, topics, text=["Word"], categorical=["message"])
    assert [field.kind for field in training.schema.fields] == ["category", "text"]
    with pytest.raises(driftcr.InputError, match="no column 'wrd' to read as text"):
        read_training(columns, topics, text=["wrd"])


def test_without_the_extra_text_is_left_out_or_refused_with_how_to_install_it(monkeypatch):
    reference, (texts, topics) = text_reference(), messages(300)
    monkeypatch.setattr(encoders, "find_spec", lambda name: None)
    monkeypatch.setattr(encoders, "_OPEN", {})
    training = read_training({"message": texts, "x": np.sin(np.arange(300))}, topics)
    assert [field.name for field in training.schema.fields] == ["x"]
    assert "pip install 'driftcr[text]'" in training.notices[0]
    for options in ({}, {"keep": ["message"]}, {"text": ["message"]}):
        with pytest.raises(driftcr.InputError, match=r"pip install 'driftcr\[text\]'"):
            driftcr.fit(events(texts), topics, **options)
    assert reference.describe()["encoder"]["name"] == "Xenova/all-MiniLM-L6-v2"
    with pytest.raises(driftcr.InputError, match=r"pip install 'driftcr\[text\]'"):
        reference.estimate(events(texts))


def test_the_same_encoder_may_move_and_another_is_refused(call, folder):
    write_csv("rows.csv", *messages(300))
    call("fit", "rows.csv", "--label", "topic", "--encoder", folder, "-o", "m.ref")
    moved = folder.rename("moved")
    found = call("estimate", "m.ref", "rows.csv", "--encoder", moved, "--json").stdout
    assert json.loads(found)["ratios"] == pytest.approx(KNOWN, abs=0.07)
    tokenizer = moved / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text().replace('"lowercase": true', '"lowercase": false'))
    refusal = call("estimate", "m.ref", "rows.csv", "--encoder", moved, status=2).stderr
    assert real_encoder().digest[:12] in refusal
    tokenizer.write_text("{}")
    with pytest.raises(driftcr.InputError, match="is no usable sentence encoder"):
        encoders.Encoder.choose(str(moved))
    tokenizer.unlink()
    with pytest.raises(driftcr.InputError, match=r"Cannot read .*tokenizer\.json"):
        driftcr.load("m.ref", encoder=moved)


def test_a_daemon_needs_no_network_and_keeps_no_text(tmp_path):
    text_reference().save(tmp_path / "m.ref")
    lines = events([*messages(150)[0], ["my stolen passcode"]])
    (tmp_path / "e.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    command = "run m.ref --source e.jsonl --state s --results r --exit-at-end --pane 50"
    command += " --window 100 --examples 3 --log-level debug --listen 127.0.0.1:0"
    offline = {"HF_HUB_OFFLINE": "1"}
    logs = run_driftcr(*command.split(), cwd=tmp_path, env=offline).stderr
    assert "events=150" in logs
    files = [tmp_path / "m.ref", tmp_path / "r", *(tmp_path / "s").rglob("*")]
    for kept in [logs.encode(), *(file.read_bytes() for file in files if file.is_file())]:
        assert not any(word in kept for word in (b"stolen", b"passcode", b"Please help"))
    uncached = offline | {"HF_HUB_CACHE": str(tmp_path / "empty")}
    refusal = run_driftcr(*command.split(), cwd=tmp_path, env=uncached, status=1).stderr
    assert f"hf download {real_encoder().name} --revision {real_encoder().revision}" in refusal
