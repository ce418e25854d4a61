name: mcpprobe
description: Probe MCP servers, and compare them with their committed baselines.
branding:
  icon: check-circle
  color: blue

inputs:
  args:
    description: The arguments of mcpprobe, quoted as in a shell. Nothing in them is expanded.
    default: check
  working-directory:
    description: Where to run it.
    default: .
  signing-key:
    description: >-
      An OpenSSH private key without a passphrase, from a secret. The runs that the checked-out
      commit does not have are signed with it.
    default: ""

outputs:
  exit-code:
    description: The exit code of mcpprobe.
    value: ${{ steps.probe.outputs.exit-code }}

runs:
  using: composite
  steps:
    # Its own Python and environment, so that the server still runs on the job's.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false
    - id: install
      name: Install mcpprobe
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        home="$RUNNER_TEMP/mcpprobe"
        [ "$(cat "$home/installed-from" 2>/dev/null)" != "$GITHUB_ACTION_PATH" ] || exit 0
        # In a container or on a self-hosted runner, this Python may not find its own library.
        libraries=""
        if ! "$PYTHON" -c "" 2>/dev/null; then
          libraries="$(dirname "$PYTHON")/../lib"
          export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libraries"
        fi
        "$PYTHON" -m venv --clear --without-pip "$home"
        "$PYTHON" -m pip --python "$home" install --quiet "$GITHUB_ACTION_PATH"
        python="$home/bin/python"
        [ -e "$python" ] || python="$home/Scripts/python.exe"
        {
          echo '#!/usr/bin/env bash'
          # shellcheck disable=SC2016
          [ -z "$libraries" ] ||
            printf 'export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}"%q\n' "$libraries"
          printf 'exec %q -P "$@"\n' "$python"
        } > "$home/python"
        echo "$GITHUB_ACTION_PATH" > "$home/installed-from"
    - id: probe
      name: Run mcpprobe
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MCPPROBE_ARGS: ${{ inputs.args }}
      run: |
        code=0
        bash "$RUNNER_TEMP/mcpprobe/python" -c '
        import os, runpy, shlex, sys
        sys.argv[1:] = shlex.split(os.environ["MCPPROBE_ARGS"])
        runpy.run_module("mcpprobe", run_name="__main__")' || code=$?
        echo "exit-code=$code" >> "$GITHUB_OUTPUT"
        exit "$code"
    # A step of its own, so that the key is not in the environment of the server that is probed.
    - id: sign
      name: Sign the new runs
      if: ${{ !cancelled() && inputs.signing-key != '' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MCPPROBE_ARGS: ${{ inputs.args }}
        SIGNING_KEY: ${{ inputs.signing-key }}
      run: |
        key="$(mktemp "$RUNNER_TEMP/key.XXXXXX")"
        trap 'rm -f "$key"' EXIT
        printf '%s\n' "$SIGNING_KEY" | tr -d '\r' > "$key"
        unset SIGNING_KEY
        bash "$RUNNER_TEMP/mcpprobe/python" -c '
        import argparse, os, pathlib, runpy, shlex, sys
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--root")
        parser.add_argument("--config", type=pathlib.Path)
        given, _ = parser.parse_known_args(shlex.split(os.environ["MCPPROBE_ARGS"]))
        root = given.root or (given.config and str(given.config.parent))
        sys.argv[1:] = ["sign", "--key", sys.argv[1], *["--root", root] * bool(root)]
        # Whoever can commit a run must not thereby get it signed.
        if not root or pathlib.Path(root).resolve().is_relative_to(
            pathlib.Path(os.environ["GITHUB_WORKSPACE"]).resolve()
        ):
            sys.argv += ["--since", "HEAD"]
        runpy.run_module("mcpprobe", run_name="__main__")' "$key"
