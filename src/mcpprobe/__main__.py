"""The command's process: what is worth doing only where mcpprobe has the interpreter to itself."""

import gc
import sys


def main() -> None:
    # Imports make many objects and no garbage, so the default of 700 would look in vain.
    gc.set_threshold(50_000, 5, 5)
    # httpx would load its own command line, with click and pygments, and gets on without it.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    from mcpprobe.cli.main import main

    try:
        main()
    finally:
        gc.freeze()  # the last collections would only free what the system is about to


if __name__ == "__main__":
    main()
