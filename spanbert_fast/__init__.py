"""Pre-train SpanBERT on your own text, fine-tune it and run it. `__init__.pyi` lists the whole public interface."""

import lazy_loader

# Each name is imported on first use, so that `--help` does not wait for PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
