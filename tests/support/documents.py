"""Labelled documents in the small invented language, and tiny models that have learned them."""

import numpy as np

import spanbert_fast as sf

_PADDING = ["turn", "grind", "slow", "and", "turns", ","]
SETTINGS = {"lr": 5e-3, "dropout": 0.0, "precision": "fp32", "val_every": 1000}


def labelled(count, sentences=2, nested=True, seed=0):
    """A `Hotel Paris` is a HOUSE with a CITY in it. A mill is `by` each river that follows it in its sentence."""
    random, records = np.random.default_rng(seed), []
    for number in range(count):
        text, entities, relations = "", [], []
        for _ in range(sentences):
            mills = []
            for word in random.choice([*_PADDING, "Hotel Paris", "Paris", "old mill", "river", "mills"], 7):
                start, end = len(text), len(text) + len(word)
                label = {"Hotel Paris": "HOUSE", "Paris": "CITY", "old mill": "MILL", "mills": "MILL", "river": "WATER"}
                if word == "river":
                    relations += [{"subject": mill, "object": len(entities), "label": "by"} for mill in mills]
                if word in label:
                    mills += [len(entities)] * (label[word] == "MILL")
                    entities.append({"start": start, "end": end, "label": label[word]})
                if word == "Hotel Paris" and nested:
                    entities.append({"start": end - 5, "end": end, "label": "CITY"})
                text += f"{word} "
            text = text[:-1] + ".\n\n"
        records.append({"id": f"d{number}", "text": text, "entities": entities, "relations": relations})
    return records


def trained(task, model, out, records, **settings):
    return sf.finetune(
        task, model=model, train=records, dev=records[:8], out=out, **SETTINGS | {"epochs": 12} | settings
    )


def spans(document):
    entities = document["entities"] if isinstance(document, dict) else document.to_dict()["entities"]
    return {(entity["start"], entity["end"], entity["label"]) for entity in entities}
