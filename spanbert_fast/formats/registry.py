"""The formats by their extensions, and which of them each command takes from a folder."""

from collections.abc import Sequence
from typing import NamedTuple

from spanbert_fast.formats import brat, conllu, docbin, pubtator
from spanbert_fast.io.json_files import JSON_LINES, RECORD_FILES
from spanbert_fast.io.parquet_files import PARQUET
from spanbert_fast.io.text_files import PLAIN_TEXT, TABLES

TAG_COLUMNS = ("conll", ".iob", ".iob2", ".bio", ".bioes", ".bmes")  # The first also ends OntoNotes's ".v4_gold_conll".
_ANNOTATED = (*JSON_LINES, *TAG_COLUMNS, docbin.SUFFIX, pubtator.SUFFIX)
_COREF = ("conll", conllu.SUFFIX, *JSON_LINES)
_TABLES = (*TABLES, *JSON_LINES, *PARQUET)


class Accepted(NamedTuple):
    kinds: Sequence[tuple[str, ...]]
    """Each is some extensions. A folder must have only one kind: a second is as likely to be a copy or a description
    of the first as to be more data."""
    companions: tuple[str, ...] = ()
    """Extensions of files that belong to others, and so are not named as passed over."""
    reads_descriptions: bool = False
    """Whether a README or a licence is data too."""
    is_annotated: bool = False
    """Whether a folder may be brat's, or a storage of Label Studio's."""


CORPUS_FORMATS = (
    dict.fromkeys(PLAIN_TEXT, "text")
    | dict.fromkeys((*JSON_LINES, ".json"), "jsonl")
    | dict.fromkeys(PARQUET, "parquet")
)
CORPUS_INPUTS = Accepted([tuple(CORPUS_FORMATS)], reads_descriptions=True)
RECORD_INPUTS = Accepted([RECORD_FILES])
PASSAGE_INPUTS = Accepted([(*PLAIN_TEXT, *JSON_LINES, *PARQUET)])
PASSAGE_AND_QUESTION_INPUTS = Accepted([*PASSAGE_INPUTS.kinds, (".json",)])
PAIR_INPUTS = Accepted([RECORD_FILES, (".txt",)])
TABLE_INPUTS = Accepted([_TABLES])
TABLES_AND_TEXTS = Accepted([(*_TABLES, *PLAIN_TEXT)])
LABELLED_COREF = Accepted([_COREF, PARQUET])
COREF_INPUTS = Accepted([_COREF, PLAIN_TEXT, PARQUET])
LABELLED_DOCUMENTS = Accepted([_ANNOTATED, PARQUET, (".json",), (".txt", ".tsv", ".csv")], is_annotated=True)
BRAT_FOLDER = Accepted([(brat.SUFFIX, ".txt"), _ANNOTATED], companions=(".conf",))
DOCUMENT_INPUTS = Accepted([(*PLAIN_TEXT, *_ANNOTATED), PARQUET, (".json",)], companions=(brat.SUFFIX, ".conf"))
