"""The `stiction` command."""

import signal
import sys

from . import _core


def main() -> int:
    """Run the command with the process's arguments, and return its exit status."""
    # Python's own handler would only note a Ctrl-C, and wait for the command to end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.main(["stiction", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
