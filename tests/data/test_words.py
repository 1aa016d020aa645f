"""Word boundaries with every kind of vocabulary, in Chinese, and around phrases."""

import json
import re
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from spanbert_fast import InputError, SpanMasker, prepare
from spanbert_fast.data import passages
from spanbert_fast.data.config import MaskingConfig
from spanbert_fast.data.corpus import Corpus
from spanbert_fast.data.demo import demo_texts
from spanbert_fast.data.encoding import Encoder
from spanbert_fast.data.store import TokenStore
from spanbert_fast.data.tokenizer import load_tokenizer
from tests.support import text
from tests.support.needs import from_hub, real_data
from tests.support.runs import metrics
from tests.support.stores import documents_of

ROLES = {"cls_token": "<s>", "sep_token": "</s>", "mask_token": "<mask>", "unk_token": "<unk>", "pad_token": "<pad>"}
KINDS = ["byte-level", "prefixed byte-level", "sentencepiece", "unsplit sentencepiece", "suffixed"]
PROSE = "\n".join(demo_texts()[:12])


@cache
def trained(kind):
    settings = {"vocab_size": 500, "special_tokens": list(ROLES.values()), "show_progress": False}
    if "byte-level" in kind:
        backend, trainer = (
            Tokenizer(models.BPE()),
            trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **settings),
        )
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space="prefixed" in kind)
    elif "sentencepiece" in kind:
        backend, trainer = Tokenizer(models.Unigram()), trainers.UnigramTrainer(unk_token="<unk>", **settings)
        splitters = [pre_tokenizers.WhitespaceSplit()] * ("unsplit" not in kind)
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [*splitters, pre_tokenizers.Metaspace(split="unsplit" not in kind)]
        )
    else:
        backend = Tokenizer(models.BPE(unk_token="<unk>"))
        trainer = trainers.BpeTrainer(end_of_word_suffix="</w>" if kind == "suffixed" else "", **settings)
        backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.train_from_iterator([*PROSE.split("\n"), "<s> </s>"], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, **ROLES)


@cache
def hub(name):
    return from_hub(load_tokenizer, name)


def starts_of(store):
    return np.unpackbits(store.word_starts, count=len(store.tokens), bitorder="little").astype(bool)


def check_against_the_tokenizer_s_own_words(tokenizer, prose, folder):
    store = TokenStore(prepare([prose], folder, tokenizer=tokenizer))
    encoding = tokenizer.backend_tokenizer.encode(prose, add_special_tokens=False)
    assert store.tokens.tolist() == encoding.ids
    theirs, ours = np.diff(encoding.word_ids, prepend=-1) > 0, starts_of(store)
    assert (ours == theirs).mean() > 0.97
    # No boundary falls between two letters.
    for position in np.flatnonzero(ours & ~theirs & (store.tokens != tokenizer.unk_token_id)):
        assert not prose[encoding.offsets[position][0] - 1 :][:2].isalpha()
    # The masker finds in the ids the boundaries that the store holds.
    ids = np.tile([tokenizer.cls_token_id, *encoding.ids[:700], tokenizer.sep_token_id], (50, 1))
    masker, starts = SpanMasker.from_tokenizer(tokenizer), np.tile([True, *ours[:700], True], (50, 1))
    assert masker(ids, range(50)).spans.tolist() == masker(ids, range(50), word_starts=starts).spans.tolist()
    return store


@pytest.mark.parametrize("kind", ["byte-level", "prefixed byte-level", "sentencepiece", "suffixed"])
def test_vocabularies_of_every_kind(kind, tmp_path):
    prose = re.sub(r"\n? +", " ", re.sub(r"[^A-Za-z ,.\n]", "", PROSE))
    check_against_the_tokenizer_s_own_words(trained(kind), prose, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, bits",
    [("google-bert/bert-base-uncased", 16), ("FacebookAI/roberta-base", 16), ("FacebookAI/xlm-roberta-base", 32)],
)
def test_real_vocabularies_on_real_text(name, bits, tmp_path):
    prose = min(real_data("text/novels").iterdir()).read_text(encoding="utf-8-sig")[:100_000]
    assert check_against_the_tokenizer_s_own_words(hub(name), prose, tmp_path).manifest.token_bits == bits


def test_marks_of_several_byte_tokens_are_words_and_letters_are_not():
    tokenizer, words = trained("byte-level"), ["the", " “", "Мир", "”", "我", "，", "好", "😀", "café"]
    chunk = Encoder(tokenizer, "tokenizer").encode(passages.Passages(["".join(words)]))
    lengths = [len(tokenizer(word).input_ids) for word in words]
    assert chunk.word_starts.nonzero()[0].tolist() == np.cumsum([0, *lengths[:-1]]).tolist()


@cache
def encoder_of(kind):
    return Encoder(trained(kind), "tokenizer")


@pytest.mark.slow
@given(st.sampled_from(KINDS), st.lists(st.sampled_from([*"  \n\t.'é東\u00a0\u3000\u2009\x85\x1c", "the", "s", "19"])))
def test_the_word_cache_never_changes_the_ids(kind, parts):
    texts = ["".join(parts), "of " + "".join(parts[::-1])] * 4
    expected = trained(kind)(texts, add_special_tokens=False)["input_ids"]
    assert encoder_of(kind).encode(passages.Passages(texts)).ids.tolist() == [i for ids in expected for i in ids]


def test_an_added_token_with_a_space_stays_whole(tmp_path):
    tokenizer = text.tokenizer()
    tokenizer.add_tokens(["old mill"])
    store = TokenStore(prepare(["the old mill"] * 9, tmp_path, tokenizer=tokenizer))
    assert tokenizer.convert_ids_to_tokens(documents_of(store)[-1]) == ["the", "old mill"]


@pytest.mark.parametrize("kind", KINDS)
def test_special_tokens_in_a_text_stay_text(kind, tmp_path):
    tokenizer = trained(kind)
    tokens = TokenStore(prepare(["a <s> b</s> <mask>"] * 9, tmp_path, tokenizer=tokenizer)).tokens
    assert not {tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id} & set(tokens.tolist())


@pytest.mark.parametrize("layout, content", [("line", "a b\r\n\r\n \r\nc\r\n"), ("blank-line", "\n \na b\n\n\nc\n\n")])
def test_line_ends_between_documents_are_no_tokens(run, tmp_path, layout, content):
    trained("byte-level").save_pretrained("tokenizer")
    (tmp_path / "a.txt").write_bytes(content.encode())
    assert run("prepare", "a.txt", "--documents", layout, "--tokenizer", "tokenizer", "--out", "store")[0] == 0
    assert documents_of(TokenStore(tmp_path / "store")) == trained("byte-level")(["a b", "c"])["input_ids"]


def test_a_vocabulary_that_marks_no_boundary_is_refused():
    with pytest.raises(InputError, match="word boundaries are unknown"):
        SpanMasker.from_tokenizer(trained("unmarked"))


@pytest.mark.slow
def test_a_model_with_a_byte_level_vocabulary_keeps_its_tokenizer(run, tmp_path):
    name = "FacebookAI/roberta-base"
    store = prepare([PROSE], tmp_path / "store", tokenizer=hub(name))
    assert run("pretrain", "--data", store, "--steps", 1, "--batch-size", 2, "--seq-len", 32, "--out", "run")[0] == 0
    assert AutoTokenizer.from_pretrained("run/model")(PROSE[:900]).input_ids == hub(name)(PROSE[:900]).input_ids


def boundaries(store, tokenizer, sentences):
    """For each sentence, the positions among its characters, spaces aside, at which the store starts a word."""
    found = []
    for sentence, (first, end) in zip(sentences, pairwise(store.document_offsets), strict=True):
        offsets = np.array(tokenizer.backend_tokenizer.encode(sentence, add_special_tokens=False).offsets)
        found.append({len("".join(sentence[:at].split())) for at in offsets[starts_of(store)[first:end], 0]})
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google-bert/bert-base-multilingual-cased", "FacebookAI/roberta-base"])
def test_chinese_boundaries_against_a_treebank(name, tmp_path, capsys):
    blocks = real_data("text_zh/zh_gsdsimp-ud-dev.conllu").read_text(encoding="utf-8").strip().split("\n\n")
    sentences = [re.findall(r"^\d+\t(\S+)", block, re.MULTILINE) for block in blocks]
    gold = [set(np.cumsum([0, *map(len, words[:-1])]).tolist()) for words in sentences]

    def found(words, space):
        texts = [space.join(sentence) for sentence in sentences]
        return boundaries(TokenStore(prepare(texts, tmp_path, tokenizer=hub(name), words=words)), hub(name), texts)

    def f1(guesses):
        return 2 * sum(len(a & b) for a, b in zip(guesses, gold, strict=True)) / sum(map(len, guesses + gold))

    assert found("spaces", " ") == gold
    assert found("auto", "") == found("jieba", "")
    assert f1(found("auto", "")) > 0.9 and "words are jieba's words" in capsys.readouterr().err
    assert f1(found("tokenizer", "")) < 0.82


def test_jieba_leaves_other_scripts_to_the_tokenizer_and_is_the_default_for_chinese_alone(tmp_path):
    tokenizer = text.tokenizer([*text.SPECIALS, *"我们喜欢北京。にく", "caf", "##é", "м", "##ир"])
    sentences = ["我们喜欢北京。café мир北京"]
    store = TokenStore(prepare(sentences, tmp_path, tokenizer=tokenizer, words="jieba"))
    assert boundaries(store, tokenizer, sentences) == [{0, 2, 4, 6, 7, 11, 14}]
    sentences += ["北京 に く"]  # Japanese, as far as its script goes.
    store = TokenStore(prepare(sentences, tmp_path, tokenizer=tokenizer))
    assert boundaries(store, tokenizer, sentences) == [{0, 2, 4, 6, 7, 11, 14}, {0, 1, 2, 3}]
    assert store.manifest.words == "jieba"
    assert TokenStore(prepare(["café"], tmp_path, tokenizer=tokenizer)).manifest.words == "tokenizer"


@pytest.mark.slow
def test_real_chinese_trains_on_whole_words(run, tmp_path):
    name, corpus = "google-bert/bert-base-multilingual-cased", real_data("text_zh/luxun.jsonl")
    flags = ["--val-share", 0, "--steps", 2, "--batch-size", 2, "--seq-len", 64, "--out", "run"]
    status, _, err = run("pretrain", "--data", corpus, "--tokenizer", hub(name).name_or_path, *flags)
    rows = [json.loads(line)["text"] for line in corpus.read_text(encoding="utf-8").splitlines()]
    tokens = sum(len(row) for row in hub(name).backend_tokenizer.encode_batch(rows, add_special_tokens=False))
    assert status == 0 and f"70 documents, {tokens:,} tokens" in err and metrics(tmp_path / "run")[-1]["step"] == 2
    assert "(--words jieba)" in err


@pytest.mark.parametrize("kind", ["wordpiece", "byte-level", "sentencepiece"])
def test_phrases_become_token_spans_across_passages_and_batches(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(passages, "_BATCH_BYTES", 30_000)
    tokenizer = text.tokenizer() if kind == "wordpiece" else trained(kind)
    texts = ["the mill", "", "a grinders old river and " * 3000, "stone grinders old river"]
    # Each is given twice, once cut inside its words, and in both spellings.
    found = [[match.span() for match in re.finditer("grinders old river", document)] for document in texts]
    phrases = [
        [[a, b, "label"] for a, b in spans] + [{"start": a + 6, "end": b - 2} for a, b in spans] for spans in found
    ]
    rows = [{"text": document, "terms": spans} for document, spans in zip(texts, phrases, strict=True)]
    store = TokenStore(prepare(rows, tmp_path, tokenizer=tokenizer, phrase_field="terms"))
    expected = tokenizer(" grinders old river", add_special_tokens=False).input_ids
    assert [store.tokens[first:end].tolist() for first, end in store.phrases] == [expected] * 3001


def test_a_store_s_phrases_are_masked_whole_unless_a_block_cuts_them(tmp_path):
    tokenizer, document = text.tokenizer(), ("mill " * 30 + "Paris old Hotel ") * 40
    row = {"text": document, "phrases": [match.span() for match in re.finditer("Paris old Hotel", document)]}
    stores = [TokenStore(prepare([row], tmp_path, tokenizer=tokenizer))]
    batch = Corpus(stores, tokenizer, 66, seed=0, masking=MaskingConfig(masking="phrases")).batch(0, 500)
    spans = [tokenizer.decode(batch["labels"][first:end]) for first, end in pairwise(batch["span_offsets"])]
    whole = sum("Paris old Hotel" in span for span in spans)
    assert whole > 600 and whole > 0.8 * sum("Paris" in span for span in spans)
