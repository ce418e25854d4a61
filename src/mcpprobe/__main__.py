"""The command's process: what is worth doing only where mcpprobe has the interpreter to itself."""

import gc
import sys

from mcpprobe.errors import Exit


def main() -> None:
    # Imports make many objects and no garbage, so a short command need never look for any.
    gc.set_threshold(300_000, 5, 5)
    gc.callbacks.append(lambda _phase, _info: gc.set_threshold(50_000, 5, 5))
    # httpx would load its own command line, with click and pygments, and gets on without it.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        from mcpprobe.cli.main import main
        from mcpprobe.cli.streams import steady_streams

        steady_streams()
        main()
    except KeyboardInterrupt:  # before the command line could take charge of it
        sys.exit(Exit.INTERRUPTED)
    finally:
        gc.freeze()  # or Python would search every object for cycles as it exits


if __name__ == "__main__":
    main()
