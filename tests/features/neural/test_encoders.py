"""Pretrained encoders: loading, cached states, pretraining and attributions."""

import numpy as np
import pytest
import torch
import transformers

from softscore import SoftscoreError
from softscore.features.neural.attribution import (
    compute_attention_rollout,
    compute_integrated_gradients,
)
from softscore.features.neural.checkpoints import Checkpoint, convert_bpe_tokenizer
from softscore.features.neural.device import use_seed
from softscore.features.neural.encoders import EncoderClassifier
from softscore.features.neural.options import HeadOptions, TrainingOptions
from softscore.features.neural.pretraining import mask_tokens, pretrain_encoder

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def checkpoint(encoder_name):
    return Checkpoint.resolve(encoder_name, None)


def test_token_states_are_cached_across_heads(checkpoint, empty_cache, monkeypatch):
    texts = ["a new roof", "i need to pay off three cards this year"]
    token_ids = checkpoint.load_subword_tokenizer(32).encode(texts)
    classifier = EncoderClassifier(checkpoint, "last-layer", HeadOptions())
    states = classifier.compute_token_states(token_ids)
    expected = classifier.run_body(torch.from_numpy(token_ids[1]).long()[None], None)[0].numpy()
    assert np.abs(states[1] - expected).mean() < 0.02

    monkeypatch.setattr(EncoderClassifier, "run_body", None)
    other_classifier = EncoderClassifier(checkpoint, "last-layer", HeadOptions(hidden=16))
    assert (other_classifier.compute_token_states(token_ids).values == states.values).all()
    assert len(list(empty_cache.rglob("*.npy"))) == 1


def test_mask_tokens_uses_bert_proportions():
    token_ids = torch.full((400, 500), 7)
    word_mask = (torch.arange(500) > 0).expand(400, -1)
    with use_seed(0):
        corrupted_ids, prediction_mask = mask_tokens(token_ids, word_mask, 3, 30_000)
    assert prediction_mask.numpy().mean() == pytest.approx(0.15, abs=0.01)
    predicted_ids = corrupted_ids[prediction_mask].numpy()
    assert np.mean(predicted_ids == 3) == pytest.approx(0.8, abs=0.01)
    assert np.mean(predicted_ids == 7) == pytest.approx(0.1, abs=0.01)
    assert not prediction_mask[:, 0].any()
    assert (corrupted_ids[~prediction_mask] == 7).all()


def test_pretrain_encoder_learns_the_corpus(checkpoint):
    corpus = ["we will refinance the tractor this spring"] * 640
    token_ids = checkpoint.load_subword_tokenizer(16).encode(corpus)
    options = TrainingOptions(epochs=2, learning_rate=1e-3, batch=32)
    pretrained_checkpoint = pretrain_encoder(checkpoint, token_ids, options, seed=0)
    tokenizer = checkpoint.load_pretrained_tokenizer()
    inputs = tokenizer("we will refinance the [MASK] this spring", return_tensors="pt")

    def predict_masked_word(model_checkpoint):
        logits = model_checkpoint.load_masked_language_model()(**inputs).logits[0, -4]
        return tokenizer.decode(logits.argmax())

    assert predict_masked_word(checkpoint) != "tractor"
    assert predict_masked_word(pretrained_checkpoint) == "tractor"


def test_attributions_sum_to_their_totals(checkpoint):
    with use_seed(0):
        classifier = EncoderClassifier(
            checkpoint, "last-layer", HeadOptions(), attn_implementation="eager"
        )
    tokenizer = checkpoint.load_subword_tokenizer(32)
    text = "refinancing two overdue cards"
    token_ids = tokenizer.encode([text])[0]
    word_indices = tokenizer.get_word_indices(text)
    assert sorted(set(word_indices)) == [-1, 0, 1, 2, 3]
    assert len(word_indices) > 6

    def zero_word_embeddings(module, inputs, embeddings):
        return embeddings * torch.tensor(word_indices < 0)[:, None]

    batch = torch.from_numpy(token_ids).long()[None]
    with classifier.body.get_input_embeddings().register_forward_hook(zero_word_embeddings):
        baseline_log_odds = classifier(batch).item()
    expected_sum = classifier(batch).item() - baseline_log_odds
    gradients = compute_integrated_gradients(classifier, token_ids, word_indices >= 0)
    assert gradients.sum() == pytest.approx(expected_sum, rel=0.03)
    assert compute_attention_rollout(classifier, token_ids).sum() == pytest.approx(1)


def test_convert_bpe_tokenizer_matches_phobert_tokenizer(tmp_path):
    subwords = ["vay", "vốn", "v@@", "ay", "đầu_@@", "tư", "t@@", "a", "ố@@"]
    merges = ["a y</w>", "v ay</w>", "v ố", "vố n</w>", "đ ầ", "đầ u", "đầu _", "t ư</w>"]
    for file_name, lines in (("vocab.txt", subwords), ("bpe.codes", merges)):
        (tmp_path / file_name).write_text("".join(f"{line} 1\n" for line in lines), "utf-8")
    reference = transformers.PhobertTokenizer(
        str(tmp_path / "vocab.txt"), str(tmp_path / "bpe.codes")
    )
    converted = convert_bpe_tokenizer(reference, "phobert")
    for text in ("vay vốn đầu_tư", "tay ta vvay", "vốt xyz đầu"):
        token_ids = np.array(converted.encode(text).ids)
        token_ids[token_ids >= len(reference)] = reference.unk_token_id
        assert token_ids.tolist() == reference(text)["input_ids"]


def test_directory_revision_is_a_hash_of_its_files(checkpoint, tmp_path):
    assert len(checkpoint.revision) == 40
    checkpoint.load_encoder().save_pretrained(tmp_path)
    incomplete_checkpoint = Checkpoint.resolve(str(tmp_path), None)
    with pytest.raises(SoftscoreError, match="tokenizer"):
        incomplete_checkpoint.load_subword_tokenizer(16)
    checkpoint.load_pretrained_tokenizer().save_pretrained(tmp_path)
    with pytest.raises(SoftscoreError, match="its files have changed"):
        Checkpoint.resolve(str(tmp_path), incomplete_checkpoint.revision)
    with pytest.raises(SoftscoreError, match=r"max_tokens is 600, .* at most 512 tokens"):
        Checkpoint.resolve(str(tmp_path), None).load_subword_tokenizer(600)


def test_cache_miss_does_not_advance_random_state(checkpoint, empty_cache):
    token_ids = checkpoint.load_subword_tokenizer(32).encode(["a new roof"])
    classifier = EncoderClassifier(checkpoint, "last-layer", HeadOptions())
    state_before = torch.get_rng_state()
    classifier.compute_token_states(token_ids)
    assert len(list(empty_cache.rglob("*.npy"))) == 1
    assert torch.equal(torch.get_rng_state(), state_before)
