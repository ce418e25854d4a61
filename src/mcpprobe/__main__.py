"""The command's process: what is worth doing only where mcpprobe has the interpreter to itself."""

import atexit
import gc
import os
import sys
from contextlib import suppress

from mcpprobe.errors import Exit


def main() -> None:
    # Imports make many objects and no garbage, so a short command need never look for any.
    gc.set_threshold(300_000, 5, 5)
    gc.callbacks.append(lambda _phase, _info: gc.set_threshold(50_000, 5, 5))
    # httpx would load its own command line, with click and pygments, and gets on without it.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    codes: list[object] = []
    atexit.register(_leave, codes)  # the first to be registered runs last
    try:
        from mcpprobe.cli.main import main
        from mcpprobe.cli.streams import steady_streams

        steady_streams()
        main()
    except KeyboardInterrupt:  # before the command line could take charge of it
        sys.exit(Exit.INTERRUPTED)
    except SystemExit as ending:
        codes.append(ending.code)
        raise


def _leave(codes: list[object]) -> None:
    """Python would go on to free each object, which the system does at once."""
    if codes and isinstance(codes[0], int):
        with suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(codes[0])


if __name__ == "__main__":
    main()
