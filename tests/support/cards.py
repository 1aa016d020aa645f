import contextlib
import io
import re


def card_of(folder):
    return (folder / "README.md").read_text()


def run_card(folder):
    """Runs the Python on a model's card, where the card is, and returns what it prints."""
    blocks = re.findall(r"^(`{3,})python\n(.*?)^\1$", card_of(folder), re.MULTILINE | re.DOTALL)
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        exec("".join(code for _, code in blocks), {})
    return printed.getvalue()
