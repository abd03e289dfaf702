"""`python -m shapeutils`."""

import sys

from shapeutils.cli import main

if __name__ == "__main__":
    sys.exit(main())
