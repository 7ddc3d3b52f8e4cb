"""Made-up messages to a bank's help desk, and the real encoder."""

from functools import cache

import numpy as np
import pytest

import driftcr
from driftcr.text.encoder import Encoder

_OPENINGS = ["", "Hello,", "Hi there.", "Urgent:", "Good morning,", "Sorry, but", "Once again"]
_CLOSINGS = ["", "Please help.", "Thanks!", "What now?", "Can you check?", "Call me back."]
_TOPICS = {
    "card": (
        ["my card", "the new debit card", "our credit card", "the spare card"],
        ["was stolen", "is broken", "has expired", "got swallowed", "was declined", "is lost"],
    ),
    "transfer": (
        ["my transfer", "the wire to my sister", "the rent payment", "the money I sent"],
        ["never arrived", "is pending", "came back", "went out twice", "is late", "bounced"],
    ),
    "login": (
        ["my password", "the login code", "my passcode", "the sign-in link"],
        ["is rejected", "does not work", "needs a reset", "is forgotten", "timed out", "fails"],
    ),
    "mortgage": (
        ["my mortgage rate", "the home loan interest", "our house loan term"],
        ["went up", "should be fixed", "needs refinancing", "is too high"],
    ),
    "german": (
        ["meine Karte", "die Überweisung", "mein Passwort"],
        ["wurde gestohlen", "ist nie angekommen", "funktioniert nicht mehr"],
    ),
}
KNOWN = {"card": 0.4, "transfer": 0.4, "login": 0.2}


def messages(count, mix=KNOWN, seed=0):
    """Texts, and their topics."""
    rng = np.random.default_rng(seed)
    topics = rng.choice(list(mix), count, p=list(mix.values())).tolist()
    parts = ([_OPENINGS, *_TOPICS[topic], _CLOSINGS] for topic in topics)
    return [" ".join(map(rng.choice, each)).strip() for each in parts], topics


def events(texts):
    return [{"message": text} for text in texts]


@cache
def real_encoder():
    try:
        return Encoder.choose(None)
    except driftcr.DriftcrError as error:
        pytest.skip(str(error))


@cache
def text_reference():
    real_encoder()
    texts, topics = messages(500)
    return driftcr.fit(events(texts), topics)
