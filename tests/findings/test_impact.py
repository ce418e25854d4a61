"""The table of impacts says what the real clients do today."""

import json
import random
import subprocess
import sys

import pytest

from mcpprobe.findings.impact import measurements, table
from mcpprobe.probes.catalogue import server_probes

from support.running import PROJECT
from support.sdks import OFFICIAL, require


def test_the_tables_name_only_probes_that_exist():
    faults = {f.partition(":")[0] for client in table("impact").values() for f in client["faults"]}
    assert faults | table("read_limits").keys() <= server_probes().keys()


def test_a_fault_in_what_no_client_sends_is_not_called_tolerated():
    assert list(measurements("batch.receive")) == []
    assert {m.impact for m in measurements("http.sse-accel-buffering")} == {"tolerated"}


@pytest.mark.sdk
def test_a_seeded_sample_measures_as_the_table_says(tmp_path):
    for name in OFFICIAL:
        require(name)
    met = sorted({f for name in OFFICIAL for f in table("impact")[name]["faults"] if ":" not in f})
    sample = [*random.Random(7).sample(met, 8), "batch.receive", "tools.input-schema-object"]
    clients = [word for name in OFFICIAL for word in ("--client", name)]
    script = [
        sys.executable,
        PROJECT / "scripts/measure_impact.py",
        "--table",
        tmp_path / "new.json",
    ]
    subprocess.run([*script, *clients, *sample], check=True, capture_output=True)
    for name, now in json.loads((tmp_path / "new.json").read_text()).items():
        was = table("impact")[name]
        assert now["version"] == was["version"]
        assert now["faults"] == {f: row for f, row in was["faults"].items() if f in sample}
