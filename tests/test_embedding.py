"""The embedding scorer. Only the last tests need the real model, and they never download it."""

import os
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

import vrcli
from scenarios import HIKE
from vrcli.experiments import alignment
from vrcli.experiments.intervals import wilson
from vrcli.models import encoder

# Read before the fixtures clear the environment.
MODEL_FOLDER = os.environ.get("VR_EMBEDDING_MODEL")
SYNONYMS = {"downpour": "rain", "automobile": "car"}
FILLER = "The committee noted the minutes of its previous meeting. "

needs_extra = pytest.mark.skipif(
    not all(map(encoder.find_spec, encoder._LIBRARIES)), reason="no embedding extra"
)


def bag(texts):
    """Stands in for the model: counts words, and knows two synonyms."""
    vectors = np.zeros((len(texts), 512))
    for row, text in enumerate(texts):
        for word in text.lower().replace(".", " ").split():
            vectors[row, zlib.crc32(SYNONYMS.get(word, word).encode()) % 512] += 1
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


def test_a_fact_at_the_end_of_a_long_source_counts_as_much_as_at_its_start():
    fact = "A heavy downpour is expected all through the day. "
    sources = [fact + FILLER * 500, FILLER * 500 + fact, FILLER * 500, ""]

    first, last, absent, empty = alignment.embedding_scores(
        "Heavy rain is expected.", sources, embed=bag
    )

    assert first == last > 0.5 > absent >= empty == 0


def test_what_the_question_said_counts_for_little():
    answer, sources = "red hill walk rain", ["red hill walk", "downpour"]

    echo, news = alignment.embedding_scores(answer, sources, embed=bag)
    assert echo > news
    echo, news = alignment.embedding_scores(answer, sources, "red hill walk", embed=bag)
    assert echo < news


@given(
    st.lists(st.sampled_from(["word ", "End. ", "\n", "x" * 450, "雨。", "a-b", " "])).map("".join)
)
def test_passages_are_short_and_lose_nothing(text):
    found = list(alignment.passages(text))

    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(0 < len(each) <= alignment.LONGEST for each in found)


@given(st.text(), st.lists(st.text(), max_size=3), st.text())
def test_any_text_scores_between_0_and_1(answer, sources, question):
    found = alignment.embedding_scores(answer, sources, question, embed=bag)

    assert len(found) == len(sources)
    assert all(0 <= each <= 1 for each in found)


def test_too_much_text_is_refused_rather_than_cut():
    with pytest.raises(vrcli.UsageError, match="limit of 2,000,000"):
        alignment.embedding_scores("Yes.", ["x" * alignment.MAX_CHARACTERS], embed=bag)


def test_why_uses_the_scorer_and_still_calls_it_a_hint(vr, monkeypatch):
    monkeypatch.setattr("vrcli.models.encoder.load", lambda: bag)
    asked = vrcli.ask("trip", HIKE)

    result = vr("why", "--scorer", "embedding", "--json").json

    expected = alignment.embedding_scores(
        asked.answer, [s.text for s in asked.sources], HIKE, embed=bag
    )
    assert [each["alignment"] for each in result["sources"]] == sorted(expected, reverse=True)
    assert (result["scorer"], result["proof"], result["model_calls"]) == ("embedding", None, 0)
    assert "meaning (a hint, not proof)" in vr("why", "--scorer", "embedding").out
    assert vr("why", "--json").json["scorer"] == "words"


def test_a_scorer_is_refused_with_prove_or_when_unknown(vr):
    vrcli.ask("trip", HIKE)

    assert "no part in a proof" in vr("why", "--prove", "--scorer", "embedding").err
    with pytest.raises(vrcli.UsageError, match="Did you mean 'embedding'"):
        vrcli.why(scorer="embeding")


def test_without_the_extra_it_says_what_to_install(vr, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    vrcli.ask("trip", HIKE)

    ran = vr("why", "--scorer", "embedding")

    assert ran.code == 2
    assert ".[embedding]" in ran.err


@needs_extra
def test_offline_with_no_copy_nothing_is_downloaded(monkeypatch):
    def download(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *args, **kwargs: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)

    with pytest.raises(vrcli.UsageError, match=r"VR_OFFLINE is set.*VR_EMBEDDING_MODEL"):
        encoder.load()
    monkeypatch.delenv("VR_OFFLINE")
    with pytest.raises(vrcli.ProviderError, match=r"Could not download.*VR_EMBEDDING_MODEL"):
        encoder.load()


@needs_extra
def test_a_folder_without_a_usable_model_is_named(monkeypatch):
    monkeypatch.setenv("VR_EMBEDDING_MODEL", "mine")
    Path("mine").mkdir()
    with pytest.raises(vrcli.UsageError, match=r"no tokenizer\.json in mine"):
        encoder.load()

    for name in ("tokenizer.json", "model.onnx"):
        Path("mine", name).write_text("not a model")
    with pytest.raises(vrcli.UsageError, match="mine cannot be used"):
        encoder.load()


@needs_extra
@pytest.mark.skipif(not MODEL_FOLDER, reason="VR_EMBEDDING_MODEL names no folder")
def test_the_real_model_finds_a_paraphrase_deep_in_a_source(monkeypatch):
    monkeypatch.setenv("VR_EMBEDDING_MODEL", MODEL_FOLDER)
    deep = FILLER * 200 + "Heavy showers are forecast from dawn until dusk."
    sources = [deep, FILLER, "한국어" * 400]

    found = alignment.embedding_scores("It will rain all day.", sources)

    assert found[0] > 0.4 > max(found[1:])
    assert alignment.embedding_scores("It will rain all day.", [deep]) == pytest.approx(
        found[:1], abs=0.002
    )


def test_wilson_intervals_match_known_values():
    assert wilson(5, 5) == pytest.approx((0.5655, 1), abs=1e-4)
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 0) == (0, 1)


@given(st.integers(1, 10**6), st.floats(0, 1))
def test_an_interval_holds_its_own_rate(trials, share):
    hits = round(trials * share)
    low, high = wilson(hits, trials)

    assert 0 <= low <= hits / trials + 1e-9 and hits / trials - 1e-9 <= high <= 1
