"""The HTML view, read back with Python's own parser."""

import gzip
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbert_fast.documents.document import Document, Entity, MarkedAnswer, Relation, Span
from spanbert_fast.formats.page import fragment, page
from spanbert_fast.io.errors import InputError
from tests.support.tasks import MODELS, ROWS
from tests.support.text import write_rows


@dataclass(eq=False)
class Element:
    tag: str
    attributes: dict
    parent: "Element | None"
    children: list = field(default_factory=list)
    start: int = 0
    end: int = 0
    """Both count the characters of its document's text as it is shown."""

    @property
    def classes(self):
        return self.attributes.get("class", "").split()

    @property
    def text(self):
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    def walk(self):
        for child in self.children:
            if not isinstance(child, str):
                yield child
                yield from child.walk()

    def all(self, name):
        return [element for element in self.walk() if name == element.tag or f"sbf-{name}" in element.classes]

    def within(self, name):
        return self if name in self.classes else self.parent and self.parent.within(name)


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open, self.index = Element("", {}, None), 0

    def handle_starttag(self, tag, attributes):
        self.index = 0 if tag == "article" else self.index
        self.open.children.append(Element(tag, dict(attributes), self.open, start=self.index))
        if tag != "meta":
            self.open = self.open.children[-1]

    def handle_endtag(self, tag):
        assert tag == self.open.tag
        self.open.end, self.open = self.index, self.open.parent

    def handle_data(self, data):
        self.open.children.append(data)
        self.index += len(data) if self.open.within("sbf-text") else 0


def parsed(html):
    parser = Parser()
    parser.feed(html)
    assert parser.open.parent is None
    return parser.open


def page_of(*documents):
    return parsed(b"".join(page(documents)).decode())


def text_of(element):
    return "".join(part.text for part in element.all("text"))


def lit_with(root, pointed_at):
    """The texts that the rules light up, as a browser would apply them."""
    rules = re.findall(r"\.([\w-]+):has\(\.([\w-]+):hover.*?\) \.([\w-]+)", root.all("style")[0].text)
    return sorted(
        element.text
        for scope, cause, effect in rules
        if cause in pointed_at.classes
        for element in pointed_at.within(scope).all("mark")
        if effect in element.classes
    )


def entity(text, words, label, score=None):
    return Entity(text.index(words), text.index(words) + len(words), words, label, score)


def mentions(text, *phrases):
    return [Span(text.index(words), text.index(words) + len(words), words) for words in phrases]


@st.composite
def documents(draw):
    text = draw(st.text("ab <>&\"'\n\t.中א😀", max_size=40))
    positions = st.integers(0, len(text))
    spans = draw(st.lists(st.tuples(positions, positions).map(sorted), max_size=10))
    ends = st.integers(0, max(len(spans) - 1, 0))
    pairs = draw(st.lists(st.tuples(ends, ends), max_size=8 if spans else 0))
    entities = [Entity(start, end, text[start:end], f"L{n}") for n, (start, end) in enumerate(spans)]
    return Document(text=text, entities=entities, relations=[Relation(*pair, f"R{n}") for n, pair in enumerate(pairs)])


@given(documents())
def test_the_text_and_every_span_can_be_read_back(document):
    root = parsed(fragment(document))
    assert text_of(root) == document.text
    for wanted in document.entities:
        pieces = [mark for mark in root.all("entity") if mark.attributes["title"] == wanted.label]
        assert [wanted.start, *(piece.end for piece in pieces)] == [*(piece.start for piece in pieces), wanted.end]
        assert [piece.attributes.get("data-tag") for piece in pieces] == [*[None] * (len(pieces) - 1), wanted.label]
        if not any(other.start < wanted.start < other.end < wanted.end for other in document.entities):
            assert len(pieces) == 1
    rows = {row.attributes["title"]: row for row in root.all("relation")}
    assert len(rows) == len(document.relations)
    for relation in document.relations:
        row, ends = rows[relation.label], [document.entities[n] for n in (relation.subject, relation.object)]
        assert [row.children[0].text, row.all("bdi")[-1].text] == [end.text for end in ends]
        joined = [mark for mark in row.within("sbf-passage").all("mark") if row.classes[-1] in mark.classes]
        assert {mark.attributes["title"] for mark in joined} == {end.label for end in ends}


def test_line_ends_and_what_cannot_be_shown_move_no_span():
    text = "a\r\nb\rc\x0cd\x00\x1b\x9b\ud800 mill\r\n"
    root = page_of(
        Document(id="\udcff", text=text, entities=[entity(text, "mill", "\ud800"), entity(text, "a\r", "A")])
    )
    assert text_of(root) == "a\nb\nc\nd␀␛\ufffd\ufffd mill\n"
    assert [mark.text for mark in root.all("mark")] == ["a", "mill"]


@pytest.mark.parametrize("text", ["</style><script>x</script>", '" onclick="x', "' id='x", "&lt;<!--", "}a{b:url(c)}"])
def test_a_user_s_text_stays_text(text):
    def shown(text):
        span = 0, len(text), text
        return page_of(
            Document(
                id=text, text=text, entities=[Entity(*span, text)] * 20, relations=[Relation(0, 1, text)],
                clusters=[[Span(*span)] * 2], answers=[MarkedAnswer(text, *span)], labels=[text, text],
            )
        )  # fmt: skip

    def shape(root, plain):
        return [
            (
                element.tag,
                {name: value.replace(plain, text) for name, value in element.attributes.items()} | {"style": ""},
            )
            for element in root.walk()
        ]

    root, plain = shown(text), shown("PLAIN")
    assert shape(root, "PLAIN") == shape(plain, "PLAIN") and root.text == plain.text.replace("PLAIN", text)
    assert all(re.fullmatch(r"|--sbf-hue:\d+", element.attributes.get("style", "")) for element in root.walk())


def test_pointing_at_one_thing_lights_up_those_that_belong_with_it():
    text = "The miller owns a mill.\nShe sold flour to a baker, who liked it."
    entities = [entity(text, words, "X", 0.876) for words in ("The miller", "a mill", "flour", "a baker")]
    document = Document(
        text=text,
        entities=entities,
        relations=[Relation(2, 3, "sold to", 0.5), Relation(0, 1, "owns")],
        clusters=[mentions(text, "owns"), mentions(text, "a baker", "who"), mentions(text, "The miller", "She")],
        answers=[MarkedAnswer("What?", 33, 38, "flour", 0.25), MarkedAnswer("Why?", None, None, "")],
    )
    for root in page_of(document, document), parsed(fragment(document)):
        shown = root.all("document")[0]
        assert [lit_with(root, row) for row in shown.all("relation")] == [
            ["The miller", "a mill"],
            ["a baker", "flour"],
        ]
        assert {mark.text: lit_with(root, mark) for mark in shown.all("mention")} == {
            "owns": [],
            **dict.fromkeys(["a baker", "who"], ["a baker", "who"]),  # noqa: RUF024
            **dict.fromkeys(["She", "The miller"], ["She", "The miller"]),  # noqa: RUF024
        }
        questions = [(row.text, lit_with(root, row)) for row in shown.all("question")]
        assert questions == [("Q1 What? flour 0.25", ["flour"]), ("Q2 Why? no answer", [])]
        assert {mark.attributes["title"] for mark in shown.all("entity")} == {"X (0.88)"}


def test_a_label_has_one_colour_of_its_own_and_is_counted_in_the_legend():
    labels = [f"kind {n}" for n in range(12)]
    orders = labels, labels[::-1], labels[3:5]
    root = page_of(*(Document(text="a", entities=[Entity(0, 1, "a", label) for label in order]) for order in orders))
    colours = {(mark.attributes["data-tag"], mark.attributes["style"]) for mark in root.all("mark")}
    assert len(colours) == len({colour for _, colour in colours}) == 12
    legend = {chip.text: chip.attributes["style"] for chip in root.all("header")[0].all("chip")}
    assert legend == {f"{label} {3 if label in labels[3:5] else 2}": colour for label, colour in colours}


def test_a_fragment_s_rules_reach_nothing_outside_it():
    text = "a mill, and it"
    root = parsed(Document(text=text, clusters=[mentions(text, "a mill", "it")])._repr_html_())
    selectors = re.findall(r"([^{}]+)\{", re.sub(r"\(.*?\)", "", root.all("style")[0].text))
    assert len(selectors) > 10
    assert all(re.match(r"\s*(\.sbf|@)", one) for each in selectors for one in each.split(","))


def test_a_label_keeps_its_colour_from_one_fragment_to_the_next():
    def colours(labels):
        root = parsed(fragment(Document(text="a", entities=[Entity(0, 1, "a", label) for label in labels])))
        return {mark.attributes["data-tag"]: mark.attributes["style"] for mark in root.all("mark")}

    assert colours("abcdefghij") == colours("jihgfedcba")


def test_a_page_is_written_as_its_documents_come():
    waiting = iter([Document(id=f"number {n}", text="") for n in range(3)])
    next(part for part in page(waiting) if b"number 0" in part)
    assert len(list(waiting)) == 2 and page_of().all("h1")[0].text == "0 documents"


def test_spans_that_all_cross_are_all_shown_in_linear_space():
    count = 1000
    text = "x" * 2 * count
    entities = [Entity(n, n + count, text[:count], f"L{n}") for n in range(count)]
    html = fragment(Document(text=text, entities=entities, relations=[Relation(0, n, "r") for n in range(count)]))
    assert len(html) < 1000 * count
    article = parsed(html).all("document")[0]
    tags = [mark.attributes.get("data-tag") for mark in article.all("mark")] + [tag.text for tag in article.all("b")]
    assert Counter(filter(None, tags)) == Counter(entity.label for entity in entities) and text_of(article) == text


def test_the_relations_of_one_long_line_stay_beside_their_sentences():
    sentence = "Ice melts. "
    entities = [Entity(11 * n + at, 11 * n + at + 3, "", "X") for n in range(300) for at in (0, 4)]
    relations = [Relation(2 * n, 2 * n + 1, "does") for n in range(300)]
    root = parsed(fragment(Document(text=sentence * 300, entities=entities, relations=relations)))
    assert max(len(passage.all("relation")) for passage in root.all("passage")) < 10
    assert lit_with(root, root.all("relation")[-1]) == ["Ice", "mel"] and text_of(root) == sentence * 300


@pytest.mark.parametrize(
    "parts, message",
    [
        ({"entities": [Entity(2, 5, "", "X")]}, "from 2 to 5, and the text has 4"),
        ({"clusters": [[Span(3, 1, "")]]}, "from 3 to 1"),
        ({"entities": [Entity(0, 4, "mill", "X")], "relations": [Relation(0, -1, "r")]}, "entities 0 and -1, of 1"),
    ],
)
def test_a_document_that_points_outside_itself_is_refused(parts, message):
    with pytest.raises(InputError, match=f"^a.txt: .*{message}"):
        fragment(Document(id="a.txt", text="mill", **parts))


def test_predict_qa_marks_the_answers_of_one_passage_together(run, tmp_path):
    write_rows(tmp_path / "rows.jsonl", [{"id": "a", "text": "the old mill"}, {"id": "b", "text": " "}])
    Path("mill.txt").write_text("the slow river\nturns")
    command = "predict", "qa", "--model", MODELS["qa"], "--input", "rows.jsonl", "mill.txt"
    command += "--question", "a mill", "--question", "the river", "--top-k", 2
    records = [json.loads(line) for line in run(*command)[1].splitlines()]
    assert run(*command, "--out", "answers.html")[0] == 0
    shown = parsed(Path("answers.html").read_text()).all("document")
    assert [(one.all("name")[0].text, text_of(one), len(one.all("question"))) for one in shown] == [
        ("rows.jsonl #a", "the old mill", 2), ("rows.jsonl #b", " ", 2), ("mill.txt", "the slow river\nturns", 2),
    ]  # fmt: skip
    ends = [(mark.attributes.get("data-tag"), mark.end) for one in shown for mark in one.all("answer")]
    wanted = [
        (f"Q{n % 2 + 1}", a["end"]) for n, record in enumerate(records) for a in record["candidates"] if a["answer"]
    ]
    assert wanted and sorted(end for end in ends if end[0]) == sorted(wanted) and "no answer" in shown[1].text


def test_predict_coref_marks_the_clusters(run, tmp_path):
    texts = [" ".join(row["sentences"][0] * 5) for row in ROWS["coref"]]
    write_rows(tmp_path / "rows.jsonl", [{"id": str(n), "text": text} for n, text in enumerate(texts)])
    command = "predict", "coref", "--model", MODELS["coref"], "--input", "rows.jsonl"
    records = [json.loads(line) for line in run(*command)[1].splitlines()]
    assert run(*command, "--out", "clusters.HTML.gz")[0] == 0
    html = gzip.decompress(Path("clusters.HTML.gz").read_bytes()).decode()
    shown = parsed(html).all("document")
    assert list(map(text_of, shown)) == texts and html == run(*command, "--format", "html")[1]
    wanted = [sorted((m["start"], m["end"]) for cluster in record["mentions"] for m in cluster) for record in records]
    assert any(wanted) and [sorted((mark.start, mark.end) for mark in one.all("mention")) for one in shown] == wanted
