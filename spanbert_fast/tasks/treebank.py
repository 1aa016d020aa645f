"""How treebanks spell some words."""

_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}", "/.": ".", "/?": "?"}


def unescaped(word: str) -> str:
    """A word of TACRED or OntoNotes as it stood in the text."""
    return _ESCAPES.get(word.upper(), word)
