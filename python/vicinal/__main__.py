"""Starts the `vicinal` command, which a wheel holds beside the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    command = Path(__file__).parent / "bin" / "vicinal"
    if not command.exists():
        sys.exit(
            "vicinal: this package was built with VICINAL_COMMAND=OFF; install CLI11 (libcli11-dev "
            "on Debian) and then Vicinal again without that, or call vicinal.train in Python"
        )
    # Python ignores these, and a program inherits that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(command, ["vicinal", *sys.argv[1:]])


if __name__ == "__main__":
    main()
