"""Representatives, and texts with their pronouns resolved."""

import pickle
import re

import pytest

from spanbert_fast import Document
from spanbert_fast.documents.splitting import split_text
from spanbert_fast.documents.words import mentions_in
from spanbert_fast.tasks.coref.decoding import Clusters


def marked(text):
    """From a text with its mentions as [words]N. They may nest."""
    plain, opened, clusters = "", [], {}
    for part in re.split(r"(\[|\]\d)", text):
        if part == "[":
            opened.append(len(plain))
        elif part.startswith("]"):
            clusters.setdefault(part, []).append([opened.pop(), len(plain)])
        else:
            plain += part
    return Document.from_dict({"text": plain, "clusters": list(map(sorted, clusters.values()))})


@pytest.mark.parametrize(
    "mentions, best",
    [
        ("She|she|the miller|the miller|Gray", "Gray"),
        ("Ada Gray|Miss Gray|miss gray|Gray", "Miss Gray"),
        ("the miller who had run the mill for years|the miller|he", "the miller"),
        ("the miller who had run the mill for years|He|him", "the miller who had run the mill for years"),
        ("My|I|me|I", "I"),
        ("Gray" + "|the millers" * 6, "the millers"),
        ("Sie|sie|sie|die alte Frau", "die alte Frau"),
        ("他|磨坊主|他|他", "磨坊主"),
    ],
)
def test_a_name_stands_for_a_cluster_before_a_description_and_that_before_a_pronoun(mentions, best):
    [cluster] = marked(" , ".join(f"[{text}]1" for text in mentions.split("|"))).clusters
    assert cluster.representative.text == best and cluster.representative in cluster


@pytest.mark.parametrize(
    "text, wanted",
    [
        ("[A miller]1 ran.\r\n[She]1 lost [her]1 hat; I gave [her]1 a new one, and thanked [her]1.",
         "A miller ran.\r\nThe miller lost the miller's hat; I gave the miller a new one, and thanked the miller."),
        ("[Mr.\n Gray]1 hurt [himself]1. [He]1's [his]1 own man.",
         "Mr.\n Gray hurt himself. Mr. Gray's Mr. Gray's own man."),
        ("[The millers]1 left [their]1 mill. [They]1're gone.", "The millers left the millers' mill. They're gone."),
        ("[The man with [his]1 dog]1 sat. [He]2 said [he]2 knew.", "The man with his dog sat. He said he knew."),
        ("[Gray]1 said, '[I]1 ran.'", "Gray said, 'I ran.'"),
        ("[Gray's]1 mill is [his]1, [he]1 says.", "Gray's mill is Gray's, Gray says."),
        ("[Ann]1 sat. [Her]1 look was cold. [Her]1 well-being, [her]1 to-do list, [her]1 “friend”.",
         "Ann sat. Ann's look was cold. Ann's well-being, Ann's to-do list, Ann's “friend”."),
        ("[Ann]1: I saw [her]1 to-day, told [her]1 “Run”, took [her]1\nhat and left [her]1\n \nChapter Two",
         "Ann: I saw Ann to-day, told Ann “Run”, took Ann's\nhat and left Ann\n \nChapter Two"),
        ("[McDonald's]1 opened. [It]1 sells [its]1 buns.", "McDonald's opened. It sells McDonald's buns."),
        ("[Acme's]1 shares fell. [It]1 grew. Acme won.", "Acme's shares fell. Acme grew. Acme won."),
        ("[An Lushan]1 met [An Italian]2; [he]1 beat [him]2.", "An Lushan met An Italian; An Lushan beat the Italian."),
        ("[WHO]1 says [it]1 asked the [US]2, and [it]2 paid.", "WHO says WHO asked the US, and US paid."),
    ],
)  # fmt: skip
def test_pronouns_give_way_to_names(text, wanted):
    assert marked(text).resolved() == wanted


def test_a_result_is_a_list_that_can_be_pickled():
    document = split_text("Gray ran. She won.", "", "en")
    clusters = Clusters(mentions_in(document, [[(0, 0), (3, 3)]]), document.text)
    again = pickle.loads(pickle.dumps(clusters))
    assert again == [list(clusters[0])] and again.resolved() == "Gray ran. Gray won."
    assert again[0].representative.text == "Gray"
