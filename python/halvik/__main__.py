"""The `halvik` program: `python -m halvik`, and the script of that name."""

import signal
import sys

from halvik._compile import interpreter
from halvik._native import run_program


def main() -> int:
    # The program never returns to Python to notice Ctrl-C, so the signal must end it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_program([sys.executable, "-m", "halvik"], interpreter(), sys.argv)


if __name__ == "__main__":
    sys.exit(main())
