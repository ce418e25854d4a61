name: Windows and macOS
on: [push, pull_request]
permissions:
  contents: read
jobs:
  fast-tests:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      PYTHONUTF8: "1" # the tests read their own files without naming an encoding
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install --editable ".[dev]"
      - run: python -m pytest -q -n auto --dist loadgroup --fast
      # The fast tests start no process, and that is where the systems differ most.
      - run: python -m mcpprobe run --quick --root build/platform -- python -m mcpprobe.reference dual
      - run: python -m mcpprobe verify --root build/platform
