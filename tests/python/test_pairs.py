"""`twofour eval --pairs`, and the neighbours that an embedder keeps."""

import json

import numpy as np
import pytest
import sentence_transformers as library
import torch
from scipy import stats

import tiny
from twofour import checkpoint
from twofour.torch import evaluate
from twofour.torch._scoring.measures import neighbours_kept

RATINGS = np.random.default_rng(0).integers(0, 11, 40) / 2
ROWS = list(zip(tiny.sentences(40), tiny.sentences(40, 1), RATINGS.tolist(), strict=True))


def saved(name, folder, **settings):
    model = tiny.built(name, **settings)
    return tiny.saved_with_tokenizer(model, folder, marks=True, pad_token="<unk>")


def table(path, header="", between=",", encoding="utf-8", end="\n"):
    lines = [header] * bool(header) + [between.join(map(str, row)) for row in ROWS]
    path.write_bytes("".join(line + end for line in lines).encode(encoding))
    return path


def test_an_embedder_beside_its_reference(tmp_path, command):
    dense = saved("BertModel", tmp_path / "dense")
    checkpoint.prune(dense, tmp_path / "small")
    checkpoint.export(tmp_path / "small", tmp_path / "plain")
    pairs = table(tmp_path / "pairs.csv")
    score = json.loads(
        command("eval", tmp_path / "small", "--pairs", pairs, "--reference", dense, "--json")[1]
    )
    for name, folder in (("spearman", "plain"), ("reference_spearman", "dense")):
        model = library.SentenceTransformer(str(tmp_path / folder), device="cpu")
        cosines = model.similarity_pairwise(
            *(model.encode([row[i] for row in ROWS]) for i in (0, 1))
        )
        assert score[name] == pytest.approx(stats.spearmanr(cosines, RATINGS).statistic, abs=1e-3)
    assert score["count"] == 40 and 0 < score["neighbours"] < 1 and 0 < score["similarity"] < 1
    assert evaluate(dense, text=pairs, reference=dense).neighbours == 1


def test_a_cross_encoder_on_files_as_they_are_saved(tmp_path):
    dense = saved("BertForSequenceClassification", tmp_path / "dense", num_labels=1)
    scores = library.CrossEncoder(str(dense), device="cpu").predict([row[:2] for row in ROWS])
    records = [dict(zip(("sentence1", "sentence2", "score"), row, strict=True)) for row in ROWS]
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, records)))
    for path in (
        table(tmp_path / "a.csv", encoding="utf-8-sig", end="\r\n"),
        table(tmp_path / "b.tsv", between="\t"),
        table(tmp_path / "c.csv", "Sentence1;Sentence2;Score", ";"),
        table(tmp_path / "d.csv", "query,passage,label"),
        tmp_path / "e.jsonl",
    ):
        score = evaluate(dense, pairs=path)
        assert (score.count, score.spearman) == (
            40,
            pytest.approx(stats.spearmanr(scores, RATINGS).statistic),
        )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("sentence1,sentence2\nw1,w2\n", 'line 2, has no number under "score" or "label"'),
        ("w1 w2,w3 w4,1\n" * 30 + "w1,w2,high\n", "line 31, has no number"),
        ("w1 w2,w3 w4,1\n \nw5 w6,w7 w8,2e0,\nTotal,,3\n", "line 4, is not a pair of texts"),
        ("text,label\nw1,2\n", "is not a pair of texts"),
        ("w1 w2,w3 w4,1\nw5 w6,w7 w8,1\n", "have the same score"),
    ],
)
def test_data_that_is_not_rated_pairs(tmp_path, content, words):
    (tmp_path / "pairs.csv").write_text(content)
    with pytest.raises(ValueError, match=words):
        evaluate(tmp_path / "unread", pairs=tmp_path / "pairs.csv")


def test_neighbours():
    """On an arc, each of eleven vectors has the other ten as its nearest."""
    angles = torch.cat([torch.linspace(0, 0.1, 11), torch.linspace(2, 2.1, 11)])
    theirs = torch.stack([angles.cos(), angles.sin()], 1)
    ours = theirs[[11, *range(1, 11), 0, *range(12, 22)]]
    assert neighbours_kept(3 * theirs, theirs) == 1
    assert neighbours_kept(ours, theirs) == pytest.approx(20 * 9 / 220)
