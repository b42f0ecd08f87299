"""``python -m ignite_cls.run CONFIG``: the same as ``ignite-cls train CONFIG``."""

import sys

from .commands import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
