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
    - name: Install mcpprobe
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/mcpprobe"
        "$PYTHON" -m pip --python "$RUNNER_TEMP/mcpprobe" install --quiet "$GITHUB_ACTION_PATH"
    - id: probe
      name: Run mcpprobe
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MCPPROBE_ARGS: ${{ inputs.args }}
      run: |
        python="$RUNNER_TEMP/mcpprobe/bin/python"
        [ -e "$python" ] || python="$RUNNER_TEMP/mcpprobe/Scripts/python.exe"
        code=0
        "$python" -P -c '
        import os, runpy, shlex, sys
        sys.argv[1:] = shlex.split(os.environ["MCPPROBE_ARGS"])
        runpy.run_module("mcpprobe", run_name="__main__")' || code=$?
        echo "exit-code=$code" >> "$GITHUB_OUTPUT"
        exit "$code"
