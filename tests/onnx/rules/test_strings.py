import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from shapeutils import analyze
from tests.graphs import check, model

TEXT = {"sizes": [{"N": 3}], "feeds": {"x": np.array(["a b c d", "the", ""], object)}}


def test_regex_full_match():
    check('(string[N] x) => (y) { y = RegexFullMatch<pattern = "a.*">(x) }', "bool[N]", **TEXT)


def test_string_split():
    text = "(string[N] x) => (y, n) { y, n = StringSplit<maxsplit = 2>(x) }"
    (pieces,) = check(text, ["string[N, ?]", "int64[N]"], **TEXT).unknowns
    assert (pieces.cause, pieces.high) == ("data", 3)


@pytest.mark.parametrize(("attributes", "dims"), [("", "N"), (', stopwords = ["the"]', "?")])
def test_only_stopwords_shorten_a_text(attributes, dims):
    text = f'(string[N] x) => (y) {{ y = StringNormalizer<is_case_sensitive = 1, locale = "C"{attributes}>(x) }}'
    check(text, f"string[{dims}]", **TEXT)


@pytest.mark.parametrize(("tokens", "dims"), [("L", "5"), ("N, L", "N, 5")])
def test_tf_idf_vectorizer(tokens, dims):
    check(
        f"""(int64[{tokens}] x) => (y) {{ y = TfIdfVectorizer<mode = "TF", min_gram_length = 1, max_gram_length = 1,
        max_skip_count = 0, ngram_counts = [0], ngram_indexes = [4, 1], pool_int64s = [1, 2]>(x) }}""",
        f"float32[{dims}]",
    )


def test_only_the_runtime_refuses_a_text_without_words():
    proto = model("(string[N] x) => (y, same) { y = StringNormalizer(x)  same = Identity(x) }")
    analysis = analyze(proto, assume_nonempty=False)
    real = ReferenceEvaluator(proto).run(None, {"x": np.array([], object)})
    assert [analysis[name].shape[0].evaluate({"N": 0}) for name in ("y", "same")] == [*map(len, real)]
    assert [*map(str, analysis.requirements)] == ["N >= 1"]
