"""The same entry point as `hkr train`."""

import sys

from hkr.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
