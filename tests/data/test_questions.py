"""Span selection's samples."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from spanbert_fast import InputError
from spanbert_fast.data import questions
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.held_out import HeldOut
from spanbert_fast.data.store import TOKENS, TokenStore
from tests.support import text
from tests.support.stores import original_sequences, store_of
from tests.support.text import CLS, ENDING_IDS, MASK, SEP

# In a document, sentences n and n + 5 share a name and a topic. Their other word tells the document and the sentence.
SENTENCES, DOCUMENTS = 10, 8
WORDS = [f"{kind}{d}x{n}" for kind in ("name", "topic", "own") for d in range(DOCUMENTS) for n in range(SENTENCES)]
TOKENIZER = text.tokenizer([*text.PIECES, *WORDS])


class Sample(NamedTuple):
    question: list[int]
    passage: list[int]
    first: int
    last: int

    @property
    def answer(self):
        return self.passage[self.first : self.last + 1]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    texts = [
        " ".join(
            f"the the name{d}x{n % 5}s the the topic{d}x{n % 5} , the the own{d}x{n} the ." for n in range(SENTENCES)
        )
        for d in range(DOCUMENTS)
    ]
    return store_of(texts, TOKENIZER, tmp_path_factory.mktemp("store"))


def corpus_of(store, length=64, seed=0, tokenizer=TOKENIZER, **options):
    options = {"is_masked": False, "selects_boundaries": False} | options
    return Corpus([store], tokenizer, length, seed, has_questions=True, **options)


def samples_of(batch):
    for sequence, (first, last) in zip(original_sequences(batch), batch["answers"].reshape(-1, 2), strict=True):
        middle = sequence.index(SEP)
        assert sequence[0] == CLS and sequence[-1] == SEP and sequence.count(SEP) == 2
        if first >= 0:
            assert middle < first <= last < len(sequence) - 1
            yield Sample(
                list(sequence[1:middle]), list(sequence[middle + 1 : -1]), first - middle - 1, last - middle - 1
            )


def words_of(ids, kind):
    return re.findall(rf"{kind}(\d+x\d+)", TOKENIZER.decode(ids))


@pytest.mark.parametrize("is_masked", [False, True])
def test_a_sample_follows_from_its_number_and_the_seed_alone(store, is_masked):
    def drawn(corpus, first, count):
        batch = corpus.batch(first, count)
        sequences = [batch["token_ids"][a:b].tolist() for a, b in pairwise(batch["sequence_offsets"])]
        return list(zip(sequences, batch["answers"].reshape(-1, 2).tolist(), strict=True))

    corpus, portable = (corpus_of(store, is_masked=is_masked, vector_path=path) for path in ("auto", "portable"))
    whole = drawn(corpus, 0, 200)
    assert whole == [drawn(portable, number, 1)[0] for number in reversed(range(200))][::-1]
    assert whole != drawn(corpus_of(store, seed=1, is_masked=is_masked), 0, 200)
    assert corpus.blocks < 40 and len(set(map(str, whole))) > 190  # Each epoch asks anew.


def test_an_answer_is_whole_words_that_begin_and_end_with_neither_a_common_word_nor_a_mark(store):
    batch = corpus_of(store).batch(0, 500)
    samples = list(samples_of(batch))
    for sample in samples:
        words = TOKENIZER.decode(sample.answer).split()
        assert all(re.match("name|topic|own", word) for word in (words[0], words[-1])) and "." not in "".join(words)
        assert [*sample.passage, SEP][sample.last + 1] not in ENDING_IDS
        assert TOKENIZER.decode(sample.passage) in TOKENIZER.decode(store.tokens.tolist())
    assert len(samples) > 450 and np.diff(batch["sequence_offsets"]).max() <= 64
    assert {1, 2} < {len(sample.answer) for sample in samples} and not len(batch["labels"])


def test_a_question_is_made_of_the_answer_s_own_sentence_or_of_another_that_has_the_answer_too(store):
    own = other = 0
    for sample in samples_of(corpus_of(store, 128).batch(0, 1000)):
        if len(sample.answer) > 2 or not (names := words_of(sample.answer, "name")):
            continue
        [sentence, *_] = [*words_of(sample.passage[sample.last :], "own"), None]
        # Words from elsewhere in the passage are mixed in, so only one from outside it tells for sure.
        outside = set(words_of(sample.question, "own")) - set(words_of(sample.passage, "own"))
        for word in outside:
            document, number = word.split("x")
            assert f"{document}x{int(number) % 5}" == names[0]
        own, other = own + (sentence in words_of(sample.question, "own")), other + bool(outside)
    assert own > 20 and other > 20


def test_a_question_does_not_give_its_answer_away_and_need_not_have_a_blank(store):
    samples = [sample for sample in samples_of(corpus_of(store).batch(0, 500)) if words_of(sample.answer, "own")]
    assert len(samples) > 100
    assert not any(set(words_of(sample.answer, "own")) & set(words_of(sample.question, "own")) for sample in samples)
    assert {sample.question.count(MASK) for sample in samples} == {0, 1}


def test_no_word_comes_from_another_document_and_so_none_from_a_held_out_one(store):
    seen = {}
    for part in ("training", "held-out"):
        samples = samples_of(corpus_of(store, held_out=HeldOut(0.25, "documents", 64), part=part).batch(0, 300))
        documents = [{word[0] for word in words_of(s.question + s.passage, "[a-z]")} for s in samples]
        assert {len(own) for own in documents} == {1}
        seen[part] = set().union(*documents)
    assert seen == {"training": set("013457"), "held-out": set("26")}


def test_masks_spare_the_question_and_the_answer_and_have_their_boundaries(store):
    masked, plain = (corpus_of(store, is_masked=on, selects_boundaries=on).batch(0, 200) for on in (True, False))
    assert original_sequences(masked) == original_sequences(plain) and len(masked["labels"]) > 500
    assert np.array_equal(masked["queries"], np.arange(len(masked["token_ids"])))
    targets = masked["target_queries"]
    sequences = np.searchsorted(masked["sequence_offsets"], targets, "right") - 1
    (first, last), positions = masked["answers"].reshape(-1, 2)[sequences].T, masked["positions"][targets]
    assert masked["token_types"][targets].all() and ((positions < first) | (positions > last)).all()
    assert np.array_equal(masked["left_queries"] + 1, targets[masked["span_offsets"][:-1]])
    assert np.array_equal(masked["right_queries"] - 1, targets[masked["span_offsets"][1:] - 1])


def test_filler_follows_the_real_tokens_and_has_no_type(store):
    corpus = corpus_of(store, is_masked=True, selects_boundaries=True)
    plain, filled = corpus.batch(0, 3), corpus.batch(0, 3, corpus.multiples(3))
    assert len(filled["token_ids"]) == len(filled["token_types"]) == len(filled["queries"]) > len(plain["token_ids"])
    assert all(np.array_equal(filled[name][: len(values)], values) for name, values in plain.items())


def byte_level_tokenizer(texts):
    """With RoBERTa's special tokens, which differ from BERT's between two texts."""
    specials = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "mask_token": "<mask>"}
    inner = Tokenizer(models.BPE())
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=[*specials.values()], initial_alphabet=alphabet)
    inner.train_from_iterator(texts, trainer)
    inner.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    return PreTrainedTokenizerFast(tokenizer_object=inner, **specials)


@pytest.mark.parametrize("kind", ["WordPiece", "byte-level"])
def test_a_sequence_is_laid_out_as_the_tokenizer_lays_out_a_question_and_its_passage(tmp_path, kind):
    texts = text.documents(20)
    tokenizer = TOKENIZER if kind == "WordPiece" else byte_level_tokenizer(texts)
    batch = corpus_of(store_of(texts, tokenizer, tmp_path), tokenizer=tokenizer).batch(0, 30)
    for first, end in pairwise(batch["sequence_offsets"]):
        ids = batch["token_ids"][first:end].tolist()
        middle = ids.index(tokenizer.sep_token_id)
        passage = [token for token in ids[middle:] if token != tokenizer.sep_token_id]
        theirs = tokenizer(" ".join(["the"] * (middle - 1)), " ".join(["the"] * len(passage)))
        positions = [index for index, origin in enumerate(theirs.sequence_ids()) if origin is None]
        assert len(ids) == len(theirs.input_ids) and [ids[at] for at in positions] == [
            theirs.input_ids[at] for at in positions
        ]
        assert batch.get("token_types", np.array([]))[first:end].tolist() == theirs.get("token_type_ids", [])


def test_a_token_s_kind_comes_from_unicode_and_from_the_counts():
    expected = {
        questions.COMMON: ["的", "и"],
        questions.CONTENT: ["the", "水", "##s", "$"],
        questions.NUMBER: ["1821", "##7", "٣"],
        questions.PUNCTUATION: [",", "、", "«", "[UNK]"],
        questions.SENTENCE_END: [".", "。", "।", "؟", "!"],
    }
    tokens = [token for tokens in expected.values() for token in tokens]
    tokenizer = text.tokenizer(list(dict.fromkeys([*text.SPECIALS, *tokens])))
    counts = np.zeros(len(tokenizer))
    counts[tokenizer.convert_tokens_to_ids(tokens)] = [16, 16, 9] + [1] * (len(tokens) - 3)
    kinds = questions.token_kinds(tokenizer, counts)
    for kind, own in expected.items():
        assert kinds[tokenizer.convert_tokens_to_ids(own)].tolist() == [kind] * len(own), own


def test_a_number_is_one_word_with_the_marks_inside_it(tmp_path):
    tokenizer = text.tokenizer([*text.PIECES, "1", "200", "5"])
    store = store_of(["the the the the the 1,200.5 the the the the ."] * 4, tokenizer, tmp_path)
    answers = {tuple(sample.answer) for sample in samples_of(corpus_of(store, tokenizer=tokenizer).batch(0, 100))}
    assert answers == {tuple(tokenizer("1,200.5", add_special_tokens=False).input_ids)}


def test_text_with_nothing_to_ask_for_has_no_answer_and_is_refused(store, tmp_path):
    corpus = corpus_of(store_of([". , .", ", ,", "the mill"], TOKENIZER, tmp_path))
    assert sorted(corpus.batch(0, 3)["answers"] < 0) == [False] * 2 + [True] * 4
    corpus_of(store).require_lessons()
    corpus_of(store, question_share=0.25).require_lessons()
    with pytest.raises(InputError, match="67% of sequences.*nothing to ask for"):
        corpus.require_lessons()


def test_an_id_outside_the_vocabulary_is_refused_as_damage(tmp_path):
    folder = store_of(text.documents(10), TOKENIZER, tmp_path).folder
    [file] = folder.glob(f"{TOKENS}*")
    content = bytearray(file.read_bytes())
    content[-2:] = b"\xff\xff"
    file.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        corpus_of(TokenStore(folder)).batch(0, 100)


@pytest.mark.parametrize("share", [0.25, 0.5])
def test_a_share_of_each_batch_has_questions_and_the_rest_is_a_block_alone(store, share):
    every = corpus_of(store, is_masked=False, selects_boundaries=False).batch(8, 16)
    some = corpus_of(store, question_share=share, is_masked=True).batch(8, 16)
    is_asked = some["answers"][::2] >= 0
    assert abs(is_asked.sum() - 16 * share) <= 1
    for name in ("token_ids", "token_types"):
        rows, full_rows = (np.split(batch[name], batch["sequence_offsets"][1:-1]) for batch in (some, every))
        for row, full_row, has_question in zip(rows, full_rows, is_asked, strict=True):
            if has_question:
                assert row.tolist() == full_row.tolist()
            elif name == "token_types":
                assert not row.any()
            else:
                assert (
                    row[0] == TOKENIZER.cls_token_id and np.flatnonzero(row == TOKENIZER.sep_token_id) == len(row) - 1
                )


@pytest.mark.parametrize("weights", [(1, 1), (1, 3), (2, 1)])
def test_each_weighted_store_has_its_share_of_questions(store, tmp_path, weights):
    other = store_of(text.documents(50), TOKENIZER, tmp_path)
    options = {"has_questions": True, "question_share": 0.5, "weights": weights}
    corpus = Corpus([store, other], TOKENIZER, 64, 0, **options)
    stores = [corpus._builder.build(sample, 1, (1, 1, 1, 1))["stretches"][0] for sample in range(400)]
    is_asked = corpus.batch(0, 400)["answers"][::2] >= 0
    for number in (0, 1):
        assert is_asked[np.equal(stores, number)].mean() == pytest.approx(0.5, abs=0.06)
