"""What people do with clusters: name each, and put those names in the place of pronouns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar


class _Located(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def text(self) -> str: ...


_Mention = TypeVar("_Mention", bound=_Located)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_POSSESSIVES = _words("his hers its their theirs")
_REPLACED = _POSSESSIVES | _words("he him she her it they them")
_PRONOUNS = _REPLACED | _words(
    "i me my mine myself we us our ours ourselves you your yours yourself yourselves thou thee thy thine thyself ye "
    "himself herself itself themselves oneself this that these those who whom whose which one here there"
)
_ACRONYMS = _words("US WHO")
_DETERMINERS = _words("the a an this that these those my your his her its our their some any no every each both all")
# After these, "her" is an object. Before any other word it is taken for a possessive.
_AFTER_AN_OBJECT = (
    _DETERMINERS
    | _PRONOUNS
    | _words(
        "about above across after again against alone along already always among and anything around as at away "
        "because before behind below beside better between but by down during either enough everything for forward "
        "from how if in instead into is just like more much never nor not nothing now of off often on once onto or "
        "out over since so something than then through till to today tomorrow too toward towards twice under until "
        "up upon was well were what when where whether while why will with without would yesterday yet had has have "
        "be go come do say see know feel think look to-day to-morrow to-night tonight"
    )
)
# In the same paragraph. A capital after a quotation mark would begin a speech.
_NEXT_WORD = re.compile(r"(?!(?:[^\S\n]*\n){2})\s+(?:[\"'\u201c\u2018](?=[a-z]))?[_*]*([^\W_]+(?:-[^\W_]+)*)")
_APOSTROPHE_S = re.compile(r" ?['\u2019]s$")  # OntoNotes's mentions take it in.
_NO_ARTICLE = re.compile(r"An [B-DFGJ-NP-TV-Z][a-z]")  # An Lushan.
_CONTRACTION = re.compile(r" ?['\u2019](?:d|ll|re|ve)\b", re.IGNORECASE)
_MOST_WORDS, _NAME_WEIGHT = 6, 5


class Cluster(list[_Mention]):
    """The mentions of one thing, in the text's order."""

    @property
    def representative(self) -> _Mention:
        """The mention that names it best: a name, or else a description, or else a pronoun.

        Among those it is the most frequent wording, where that first stands. A name that is far rarer than a
        description is taken for a wrong link.
        """
        counts = Counter(_wording(mention.text) for mention in self)
        lower_case = {word for mention in self for word in mention.text.split() if word.islower()}

        def merit(mention: _Mention) -> tuple[int, int]:
            count = counts[_wording(mention.text)]
            return _rank(mention.text, lower_case), count * (_NAME_WEIGHT if _is_name(mention.text) else 1)

        return max(self, key=merit)


def kind_of_mention(text: str) -> str:
    """By English's pronouns and capitals."""
    return "pronoun" if _is_pronoun(text) else "name" if _is_name(text) else "description"


def _wording(text: str) -> str:
    return " ".join(text.casefold().split())


def _is_pronoun(text: str) -> bool:
    return _wording(text) in _PRONOUNS and text not in _ACRONYMS


def _rank(text: str, lower_case: set[str]) -> int:
    """Pronouns of other languages can only be suspected: they are short, and have a capital only at times."""
    if _is_pronoun(text):
        return 0
    if len(text) == 1 or (len(text) <= 4 and text.lower() in lower_case):
        return 1
    return 2 if len(text.split()) > _MOST_WORDS else 3


def _is_name(text: str) -> bool:
    words = [word for word in text.split() if word.lower() not in _DETERMINERS]
    return bool(words) and words[0][0].isupper() and words[-1][0].isupper()


def resolved(text: str, clusters: Iterable[Sequence[_Located]]) -> str:
    """English's pronouns of the third person are replaced, but for reflexive ones and those such as "they're"."""
    changes = []
    for cluster in filter(None, clusters):
        name = Cluster(cluster).representative
        if not _is_pronoun(name.text):
            changes += [
                (mention.start, mention.end, _in_place_of(mention, name.text, text))
                for mention in cluster
                if mention.text.lower() in _REPLACED
                and not name.start <= mention.start < name.end
                and not _CONTRACTION.match(text, mention.end)
            ]
    parts, done = [], 0
    for start, end, words in sorted(changes):
        if done <= start:
            parts += [text[done:start], words]
            done = end
    return "".join([*parts, text[done:]])


def _in_place_of(pronoun: _Located, name: str, text: str) -> str:
    if pronoun.text.lower() == "it" and _may_end_in_its_own_s(name, text):
        return pronoun.text
    first, *rest = name.split()
    if rest and first.lower() in _DETERMINERS and not _NO_ARTICLE.match(name):
        first = "the" if first.lower() in ("a", "an") else first.lower()
    name = " ".join([first[0].upper() + first[1:] if pronoun.text[0].isupper() else first, *rest])
    following = _NEXT_WORD.match(text, pronoun.end)
    if pronoun.text.lower() == "her" and following:
        is_possessive = pronoun.text == "Her" or following[1].lower() not in _AFTER_AN_OBJECT
    else:
        is_possessive = pronoun.text.lower() in _POSSESSIVES
    name = _APOSTROPHE_S.sub("", name)
    is_plural = pronoun.text.lower().startswith("their") and name.endswith("s")
    return name + ("" if not is_possessive else "'" if is_plural else "'s")


def _may_end_in_its_own_s(name: str, text: str) -> bool:
    """McDonald's does and Google's does not, which shows only if the text also has the name without."""
    bare = _APOSTROPHE_S.sub("", name)
    return bare != name and _is_name(bare) and not re.search(rf"{re.escape(bare)}\b(?! ?['\u2019]s\b)", text)
