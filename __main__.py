"""`python -m safetyniah`, which is how `torchrun` and `accelerate launch` start a command."""

import sys

from .cli.main import main

if __name__ == "__main__":
    sys.exit(main())
