"""The spaCy component. Nothing here imports it: spaCy has to find it."""

import shutil
import subprocess
import sys

import pytest

import spanbert_fast
from spanbert_fast.documents.document import Document, Entity, Relation, Span
from spanbert_fast.io.errors import InputError
from tests.support.needs import unavailable
from tests.support.tasks import MODELS

TEXT = "The miller owns the mill at Harrow Bend. She rebuilt it."


@pytest.fixture(scope="module")
def spacy():
    try:
        import spacy
    except ImportError:
        unavailable("needs spaCy")
    return spacy


def span_of(words):
    return TEXT.index(words), TEXT.index(words) + len(words), words


def annotated(doc, config=None, **parts):
    import spacy

    component = spacy.blank("xx").add_pipe("spanbert_fast", config={"entities": "never opened", **(config or {})})
    return component.annotate(doc, Document(text=doc.text, **parts))


def labelled(spans):
    return [(span.text, span.label_) for span in spans]


@pytest.fixture(scope="module")
def nlp(spacy):
    return spacy.blank("en")


NESTED = [
    Entity(*span_of("The miller"), "JOB", 0.5),
    Entity(*span_of("The miller"), "PER", 0.75),
    Entity(*span_of("the mill at Harrow Bend"), "FAC", 0.25),
    Entity(*span_of("Harrow Bend"), "LOC", 1.0),
]


def test_all_that_was_found_is_kept_through_a_doc_bin(spacy, nlp):
    clusters = [[Span(*span_of("The miller")), Span(*span_of("She"))], [Span(*span_of("Harrow Bend"))]]
    made = annotated(nlp(TEXT), entities=NESTED, relations=[Relation(1, 2, "owns", 0.5)], clusters=clusters)
    [read] = spacy.tokens.DocBin().from_bytes(spacy.tokens.DocBin(docs=[made]).to_bytes()).get_docs(nlp.vocab)
    for doc in made, read:
        assert labelled(doc.ents) == [("The miller", "PER"), ("the mill at Harrow Bend", "FAC")]
        assert labelled(doc.spans["sc"]) == [(entity.text, entity.label) for entity in NESTED]
        assert list(doc.spans["sc"].attrs["scores"]) == [0.5, 0.75, 0.25, 1.0]
        assert [[span.text for span in doc.spans[f"coref_clusters_{n}"]] for n in (1, 2)] == [
            ["The miller", "She"], ["Harrow Bend"],
        ]  # fmt: skip
        [(subject, label, thing, score)] = doc._.spanbert_relations
        assert (labelled([subject, thing]), label, score) == (labelled(doc.ents), "owns", 0.5)


def test_offsets_within_a_token_take_all_of_it(nlp):
    halves = [Entity(*span_of("Har"), "A", 0.5), Entity(*span_of("row Be"), "B", 0.5)]
    doc = annotated(nlp(TEXT), entities=halves, clusters=[[Span(*span_of("re")), Span(*span_of("built"))]])
    assert labelled(doc.spans["sc"]) == [("Harrow", "A"), ("Harrow Bend", "B")]
    assert [TEXT[start:end] for start, end in doc.spans["sc"].attrs["offsets"]] == ["Har", "row Be"]
    assert labelled(doc.ents) == [("Harrow Bend", "B")] and labelled(doc.spans["coref_clusters_1"]) == [("rebuilt", "")]


@pytest.mark.parametrize(
    "overwrites, wanted",
    [(False, [("mill", "OLD"), ("Harrow Bend", "LOC")]), (True, [("the mill at Harrow Bend", "FAC")])],
)
def test_an_earlier_component_s_entities(nlp, overwrites, wanted):
    doc = nlp(TEXT)
    doc.ents = [doc.char_span(20, 24, "OLD"), doc.char_span(*span_of("She")[:2], "OLD", kb_id="Q1")]
    annotated(doc, {"overwrite_ents": overwrites}, entities=NESTED)
    assert labelled(doc.ents) == [("The miller", "PER"), *wanted, ("She", "OLD")] and doc.ents[-1].kb_id_ == "Q1"


def test_only_what_was_looked_for_is_replaced(nlp):
    doc = nlp(TEXT)
    doc.spans.update({key: [doc[:1]] for key in ("sc", "same_2", "same_kind")})
    annotated(doc, {"span_cluster_prefix": "same"}, clusters=[[Span(*span_of("She"))]])
    assert set(doc.spans) == {"sc", "same_1", "same_kind"} and not doc.has_annotation("ENT_IOB")
    annotated(doc, {"spans_key": "ours"}, entities=[])
    assert (len(doc.spans["sc"]), len(doc.spans["ours"])) == (1, 0) and doc.has_annotation("ENT_IOB")


def test_a_component_needs_a_model(spacy):
    with pytest.raises(InputError, match='no model.*"entities"'):
        spacy.blank("xx").add_pipe("spanbert_fast")


def test_every_pipeline_can_afford_the_entry_point(spacy, tmp_path):
    script = (
        "import sys; sys.modules['torch'] = None; import spacy; spacy.blank('xx'); "
        "assert spacy.Language.has_factory('spanbert_fast') and 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_relations_among_the_entities_of_an_earlier_component(spacy, small_model, tmp_path):
    text = "the river turns the mill"
    entities = [{"start": 4, "end": 9, "label": "LOC"}, {"start": 20, "end": 24, "label": "FAC"}]
    rows = [{"text": text, "entities": entities, "relations": [{"subject": 1, "object": 0, "label": "needs"}]}]
    model = spanbert_fast.finetune("relation", model=small_model, train=rows, dev=rows, out=tmp_path, epochs=1)
    nlp = spacy.blank("xx")
    patterns = [{"label": "LOC", "pattern": "river", "id": "R"}, {"label": "FAC", "pattern": "mill"}]
    nlp.add_pipe("entity_ruler").add_patterns(patterns)
    nlp.add_pipe("spanbert_fast", config={"relations": str(model), "relation_threshold": 0.0})
    doc, bare = nlp.pipe([text, "the old stone"])
    found = [(one.subject.text, one.label, one.object.text, one.object.id_) for one in doc._.spanbert_relations]
    assert found == [("mill", "needs", "river", "R")] and bare._.spanbert_relations == []


def test_a_pipeline_gives_the_extractor_s_results_in_batches_and_after_a_move(spacy, small_model, tmp_path):
    rows = [{"text": "the old mill turns", "entities": [{"start": 4, "end": 12, "label": "FAC"}]}]
    settings = {"dev": rows, "epochs": 30, "batch_size": 1, "val_every": 30, "lr": 1e-2, "precision": "fp32"}
    entities = spanbert_fast.finetune("entities", model=small_model, train=rows, out=tmp_path / "run", **settings)
    config = {"entities": str(entities), "coref": str(MODELS["coref"]), "precision": "fp32"}
    texts = ["the old mill turns", "", " the slow river turns\r\nthe old mill turns", "the old stone grinds"]
    wanted = [
        ([(e.text, e.label) for e in document.entities], [[span.text for span in one] for one in document.clusters])
        for document in spanbert_fast.Extractor.from_pretrained(**config).predict(texts)
    ]
    assert wanted[0][0] == [("old mill", "FAC")]

    def found(docs):
        return [
            (labelled(doc.spans["sc"]), [[span.text for span in one] for key, one in doc.spans.items() if key != "sc"])
            for doc in docs
        ]

    nlp = spacy.blank("en")
    component = nlp.add_pipe("spanbert_fast", config=config)
    assert found(map(nlp, texts)) == wanted
    sizes, predict = [], component.extractor.predict
    component.extractor.predict = lambda given: predict(sizes.append(len(batch := list(given))) or batch)
    assert found(nlp.pipe(texts, batch_size=3)) == wanted and sizes == [3, 1]

    nlp.to_disk(tmp_path / "saved")
    shutil.rmtree(tmp_path / "run")
    moved = (tmp_path / "saved").rename(tmp_path / "moved")
    spacy.load(moved).to_disk(moved)
    assert found(spacy.load(moved).pipe(texts)) == wanted
