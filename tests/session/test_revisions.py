"""Which revisions a server is said to speak."""

import pytest

from support.misbehaving import serving
from support.running import cli, probe
from support.scripted import AnyVersion, BarelyModern, Scripted, error
from support.scripted_stdio import OnStdio

DATE, MODERN = "2025-12-11", "2026-07-28"


@pytest.mark.parametrize(
    ("server", "status", "exit"),
    [
        (AnyVersion(), "NOT_SUPPORTED", 1),
        (BarelyModern(), "NOT_SUPPORTED", 1),
        (AnyVersion(versions=[DATE]), "SUPPORTED", 0),
        (BarelyModern(versions=[DATE, MODERN]), "SUPPORTED", 0),
        (AnyVersion(versions=None), "UNKNOWN", 3),
        (BarelyModern(versions=None), "UNKNOWN", 3),
    ],
)
def test_the_date_that_is_no_revision(server, status, exit):
    with server:
        run = probe(server.url, DATE)
    (record,) = run.records
    assert (record.probe, record.status, run.exit) == ("revision.supported", status, exit)
    assert "no protocol revision" in record.reason
    assert status != "UNKNOWN" or "made-up" in record.observed


@pytest.mark.parametrize("unanswered", ["server/discover", "1900-01-01"])
def test_a_timeout_proves_nothing_about_the_date(unanswered):
    class Stalling(AnyVersion):
        def handle(self, http):
            return (
                self.stopping.wait() if unanswered.encode() in http.body else super().handle(http)
            )

    with Stalling(versions=None) as server:
        assert probe(server.url, DATE, timeout=0.4)["revision.supported"].status == "UNKNOWN"


@pytest.mark.slow
def test_silence_on_the_date_says_nothing_of_the_modern_revision():
    class Choosy(BarelyModern):
        def post(self, http, message):
            if message.get("method") == "initialize" or "2025-12-11" not in str(message):
                super().post(http, message)

    with OnStdio(Choosy) as server:
        run = probe(server.target, DATE, MODERN, quick=True, timeout=0.6)
    assert run["revision.supported", MODERN].status == "SUPPORTED"


class HalfMigrated(BarelyModern):
    bare = False

    def post(self, http, message):
        if self.bare and message.get("method") == "server/discover":
            return http.reply(404)
        return super().post(http, message)

    def answer(self, method, params):
        return error(-32601) if method == "server/discover" else super().answer(method, params)


@pytest.mark.parametrize(("transport", "bare"), [("http", False), ("http", True), ("stdio", False)])
def test_a_half_migrated_server_is_diagnosed(transport, bare):
    with serving(HalfMigrated, transport, bare=bare) as server:
        run = probe(server.target, MODERN, quick=True)
    assert run["revision.supported"].status == "PARTIALLY_SUPPORTED"
    assert run["jsonrpc.unknown-method"].status == "SUPPORTED"
    assert (run.violations(), run.exit) == ({"discover.implemented"}, 1)


def test_a_legacy_server_is_shown_the_migration_only_when_asked(tmp_path):
    with Scripted() as server:
        asked = cli("run", "--revision", MODERN, server.url, cwd=tmp_path)
        unasked = cli("run", "--quick", server.url, cwd=tmp_path)
    assert (asked.returncode, unasked.returncode) == (1, 0)
    assert "First steps from initialize to 2026-07-28" in asked.stdout
    assert "Answer server/discover" in asked.stdout
    assert "First steps" not in unasked.stdout


@pytest.mark.slow
def test_a_modern_process_that_exits_on_initialize():
    class Abrupt(BarelyModern):
        def post(self, http, message):
            return http.hang_up() if "initialize" in str(message) else super().post(http, message)

    with OnStdio(Abrupt) as server:
        run = probe(server.target, quick=True)
    *older, newest = (r.status for r in run.records if r.probe == "revision.supported")
    assert (set(older), newest, run.exit) == ({"NOT_SUPPORTED"}, "SUPPORTED", 0)


def test_a_process_that_exits_on_an_old_version_is_still_tried_at_the_others():
    class Picky(AnyVersion):
        def post(self, http, message):
            return http.hang_up() if "2024-11-05" in str(message) else super().post(http, message)

    with OnStdio(Picky) as server:
        run = probe(server.target, "2024-11-05", "2025-06-18", quick=True)
    assert run["revision.supported", "2024-11-05"].status == "UNKNOWN"
    assert run["tools.list-result", "2025-06-18"].status == "SUPPORTED"


def test_a_server_that_vanishes_is_not_taken_for_a_legacy_one():
    class Tunnel(AnyVersion):
        def handle(self, http):
            if "server/discover" in self.methods():
                return http.reply(404, b"<h1>Tunnel offline</h1>", media_type="text/html")
            return super().handle(http)

    with Tunnel() as server:
        run = probe(server.url, "2025-11-25", MODERN, quick=True)
    assert run["revision.supported", MODERN].status == "UNKNOWN"


@pytest.mark.slow
def test_a_modern_process_that_starts_slowly_is_not_restarted_for_each_request():
    class Sleepy(BarelyModern):
        def starting(self):
            self.stopping.wait(0.7)

    with OnStdio(Sleepy) as server:
        run = probe(server.target, MODERN, quick=True, timeout=0.5, slow=0.5)
        assert len(server.noted("pid")) <= 2
    assert {record.status for record in run.records} == {"SUPPORTED"}
