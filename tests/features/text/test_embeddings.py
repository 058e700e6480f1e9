import pytest
from hypothesis import given
from hypothesis import strategies as st

from softscore import SoftscoreError
from softscore.features.text.embeddings import SUBWORD_BUCKET_COUNT, hash_subwords, read_glove

GLOVE_TEXT = "the 0.1 0.2\n. . . 5 5\ncafé -1 1e-1\n"


@pytest.mark.integration
@given(st.text("abcdéư_", min_size=1, max_size=12))
def test_hash_subwords_matches_gensim(word):
    from gensim.models.fasttext import ft_ngram_hashes

    expected = ft_ngram_hashes(word, 3, 6, SUBWORD_BUCKET_COUNT)
    assert sorted(hash_subwords(word)) == sorted(expected)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(GLOVE_TEXT, id="plain"),
        pytest.param("\ufeff" + GLOVE_TEXT, id="byte order mark"),
        pytest.param(GLOVE_TEXT.replace("\n", " \r\n"), id="trailing spaces and CRLF"),
        pytest.param("3 2\n" + GLOVE_TEXT, id="word2vec header"),
        pytest.param(GLOVE_TEXT + "\n", id="blank last line"),
        pytest.param(GLOVE_TEXT[:-1], id="no final line break"),
    ],
)
def test_read_glove_accepts_format_variants(content, tmp_path):
    path = tmp_path / "glove.txt"
    path.write_bytes(content.encode())
    embedding = read_glove(path, {"the"})
    assert embedding.words == ["the", ". . .", "café"]
    assert embedding.vectors.ravel() == pytest.approx([0.1, 0.2, 5, 5, -1, 0.1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"the 1 2\nloan 3\n", "line 2"),
        (b"the 1 2\nloan 0.5 3 4\n", "line 2"),
        (b"the 1 nan\n", "line 1"),
        (GLOVE_TEXT.encode("utf-16"), "not text in UTF-8"),
        (b"", "none of the tape's common words"),
    ],
)
def test_read_glove_rejects_malformed_file(content, message, tmp_path):
    path = tmp_path / "glove.txt"
    path.write_bytes(content)
    with pytest.raises(SoftscoreError, match=message):
        read_glove(path, {"the"})
