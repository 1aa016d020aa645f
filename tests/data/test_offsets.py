"""Offsets from tools that count in another way. Each way's own offsets come from encoding the text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbert_fast import InputError
from spanbert_fast.data.config import TextConfig
from spanbert_fast.data.sources import read_objects
from spanbert_fast.data.text_encoder import TextEncoder
from spanbert_fast.documents.offsets import OURS, ways_of_counting
from spanbert_fast.formats.pairs import relations_of
from spanbert_fast.formats.questions import GivenAnswer, Question
from spanbert_fast.tasks.qa.encoding import WindowConfig, WindowCutter
from spanbert_fast.tasks.qa.targets import locate, realigned, windows_and_targets

COUNTS = {
    OURS: len,
    "with CR LF as one character": lambda text: len(text.replace("\r\n", "\n")),
    "in UTF-16 units": lambda text: len(text.encode("utf-16-le")) // 2,
    "in UTF-16 units, with CR LF as one": lambda text: len(text.replace("\r\n", "\n").encode("utf-16-le")) // 2,
    "with each line end as two characters": lambda text: len(text.replace("\r\n", "\n").replace("\n", "\r\n")),
    "in UTF-8 bytes": lambda text: len(text.encode()),
}
# Each way of counting is ahead of ours, or behind it, by its own amount.
HEAD = "\U0001f600\U0001f600\U0001f600 été\n" + "line\r\n" * 10


@given(st.lists(st.sampled_from(["a", " ", "\r\n", "\n", "é", "東", "\U0001f600"]), max_size=12), st.data())
def test_each_way_s_offsets_lead_back_to_ours(parts, data):
    before, ways = "".join(parts[: data.draw(st.integers(0, len(parts)))]), ways_of_counting("".join(parts))
    assert {name: ways[name](count(before)) for name, count in COUNTS.items()} == dict.fromkeys(COUNTS, len(before))


def question(passage, answer, start):
    return Question("q", "a", passage, (answer,), (GivenAnswer(answer, start),), "here")


def spans_of(questions):
    return [locate(question).spans for question in realigned(questions, "a.json", None)]


@pytest.mark.parametrize("way", COUNTS)
def test_the_right_one_of_two_equal_answers_is_learned(capsys, way):
    before = f"{HEAD}Kept: 40\r\nSold to the miller for: "
    assert spans_of([question(f"{before}40\r\n", "40", COUNTS[way](before))]) == [[(len(before), len(before) + 2)]]
    err = capsys.readouterr().err
    assert not err if way == OURS else f"counted {way}," in err


def test_where_two_ways_fit_an_answer_the_file_s_other_answers_decide():
    both = question("a\r\nb\r\n4 4", "4", 6)  # The first 4, or with CR LF as one the second.
    ours, theirs = (question("a\r\nb", "b", start) for start in (3, 2))
    assert [spans_of([both, *others])[0][0] for others in ([], [ours], [theirs])] == [(6, 7), (6, 7), (8, 9)]


def test_an_answer_in_doubt_is_left_out_and_counted(tokenizer, capsys):
    passage = "the mill and the river and the mill"
    questions = [
        question(passage, "mill", 17),
        question(passage, "mill", 30),
        question(passage, "river", 2),
        question("the millers", "mill", 4),
    ]
    assert [locate(question).spans for question in questions] == [[], [(31, 35)], [(17, 22)], [(4, 8)]]
    assert len(windows_and_targets(questions, WindowCutter(TextEncoder(tokenizer), 32, WindowConfig()))[0]) == 3
    err = capsys.readouterr().err
    assert (
        "1 training question: left out: the answer is not at its offset, and the passage has it more than once" in err
    )
    assert "1 training question: a span begins or ends inside a word" in err


def entities(*records, drops=True):
    relations = list(relations_of([(f"line {n}", record) for n, record in enumerate(records, start=1)], drops))
    return [[end.text for end in found.entities] for found in relations]


def record(text, subject, other, count=len):
    spans = [(text.index(words), text.index(words) + len(words)) for words in (subject, other)]
    subject, other = ([count(text[:edge]) for edge in span] for span in spans)
    return {"text": text, "subject": subject, "object": other}


@pytest.mark.parametrize("way", COUNTS)
def test_entities_are_read_in_the_way_that_puts_them_on_words(capsys, way):
    records = [
        record(text, "watermill", "valley", COUNTS[way])
        for text in (f"{HEAD}The watermill stands in the valley", "A watermill, a valley.")
    ]
    assert entities(*records) == [["watermill", "valley"]] * 2
    err = capsys.readouterr().err
    assert not err if way == OURS else f"the offsets are counted {way}" in err


def test_one_convention_holds_for_a_whole_file(capsys):
    text = "The mill stands in the valley."
    stripped = {"text": f" {text}", "subject": [4, 8], "object": [23, 29]}
    included = {"text": text, "subject": [4, 7], "object": [23, 28]}
    assert entities(stripped) == entities(included) == [["mill", "valley"]]
    assert capsys.readouterr().err.count("are read so") == 2
    whole = record(text, "mill", "valley")
    assert entities(whole, whole, included) == [["mill", "valley"]] * 2 + [["mil", "valle"]]
    assert "1 example: a span begins or ends inside a word" in capsys.readouterr().err


def test_a_part_of_a_word_among_whole_ones_stays_and_is_named(capsys):
    whole, part = record("A mill in a valley", "mill", "valley"), record("Two mills in valleys", "mill", "valley")
    assert entities(whole, part) == [["mill", "valley"]] * 2
    assert (
        "1 example: a span begins or ends inside a word" in (err := capsys.readouterr().err)
        and "'mill', at line 2" in err
    )


def test_one_sloppy_span_moves_no_other():
    right = [record(f"{indent}张三在北京工作", "张三", "北京") for indent in ("", "\u3000\u3000")]
    sloppy = record("张三买了iPhone4s手机", "张三", "iPhone4")
    assert entities(*right * 5, sloppy) == [["张三", "北京"]] * 10 + [["张三", "iPhone4"]]
    assert entities(record("Two Americans run Acme.", "American", "Acme")) == [["American", "Acme"]]
    spans = [[2, 4], [5, 7], [9, 16]]
    found, *_ = read_objects([{"text": "  张三在北京买了iPhone4s手机了", "phrases": spans}], TextConfig())
    assert found.tolist() == spans


def test_korean_particles_are_not_taken_for_the_end_of_a_word(capsys):
    assert entities(record("서울은 한국에 있다", "서울", "한국")) == [["서울", "한국"]] and not capsys.readouterr().err


def test_a_file_that_fits_two_conventions_alike_is_refused():
    doubtful = {"text": "\U0001f600\r\n a b c d e", "subject": [5, 6], "object": [9, 10]}
    with pytest.raises(InputError, match="may be counted with CR LF as one character or in UTF-16 units"):
        entities(doubtful)
    with pytest.raises(InputError, match="a.json: its offsets may be counted"):
        spans_of([question("\U0001f600\r\n a a .", "a", 5)])


def test_a_corpus_s_phrases_are_recounted_too(capsys):
    text, count = f"{HEAD}The watermill stands in the valley", COUNTS["in UTF-16 units"]
    spans = [record(text, "watermill", "valley", count)[name] for name in ("subject", "object")]
    found, *_ = read_objects([{"text": text, "phrases": spans}], TextConfig())
    assert [text[start:end] for start, end in found] == ["watermill", "valley"]
    assert "1 row: in its phrases, the offsets are counted in UTF-16 units" in capsys.readouterr().err
