"""The entry point for torchrun: the same as `spanbert-fast pretrain`."""

import sys

from spanbert_fast.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "pretrain")
    main()
