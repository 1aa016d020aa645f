"""Pre-train SpanBERT on your own text, fine-tune it and run it. `__init__.pyi` lists the whole public interface."""

import lazy_loader

# Each name is imported on first use, so that `--help` does not wait for PyTorch, and the runtime does without it.
_imported, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    from spanbert_fast.io.installation import needing_full

    with needing_full(f"{__name__}.{name}"):
        return _imported(name)
