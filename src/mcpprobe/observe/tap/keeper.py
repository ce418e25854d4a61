"""The process that records for a tap, as `python -m`.

It reads a plan and then events from stdin, and judges and seals when stdin ends, however the tap
ended. It has its own process group, so a host that kills the tap's does not reach it. Both pipes
carry pickles, and only the tap that started it holds their other ends.
"""

import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mcpprobe import system
from mcpprobe.engine.ledger import Heading, Ledger
from mcpprobe.errors import ProbeError, cause_of
from mcpprobe.evidence.redaction import Redactor, without_any_secret
from mcpprobe.evidence.root import Root
from mcpprobe.observe.events import Exited, Started
from mcpprobe.observe.http_transcript import HttpTranscript
from mcpprobe.observe.privacy import ObservedCodec
from mcpprobe.observe.sessions import Sessions
from mcpprobe.observe.stdio_transcript import StdioTranscript
from mcpprobe.observe.tap.plan import DONE, UNDER_WAY, TapPlan
from mcpprobe.observe.tap.verdicts import Verdicts
from mcpprobe.observe.transcript import Transcript
from mcpprobe.probes.client.conduct import Turn

_MOST_SECRETS = 1000


class _Keeping:
    def __init__(self, plan: TapPlan, root: Root | None) -> None:
        self._plan, self._redactor = plan, Redactor(plan.secrets)
        target, self._root = plan.target, root
        self._codec = ObservedCodec(self._redactor, plan.options.keep_content, keep_forms=False)
        self._auth, self._runs = "none", 0
        self._open_ledger()
        self.transcript: Transcript
        if target.command:
            self.transcript = StdioTranscript(time.time())
        else:
            self.transcript = HttpTranscript(Sessions(alone=False, served=None), plan.server_path)
        self.transcript.on_complete = self._completed

    def roll_over(self) -> None:
        self.ledger.close()
        self.transcript.roll_over()
        self._codec.start_run()
        self._redactor.keep_latest(_MOST_SECRETS, self._plan.secrets)
        self._open_ledger()

    def _open_ledger(self) -> None:
        plan, say = self._plan, partial(self._redactor.text, home="~")
        target, options = plan.target, plan.options
        stored = {"command": "tap", "host": plan.host, "env": list(plan.env)}
        heading = Heading(
            say(options.name or target.name),
            target.kind,
            self._auth,
            say(target.address),
            stored | {"keep_content": options.keep_content},
        )
        self.ledger = Ledger(heading, self._redactor, self._codec, self._root)
        self._is_writing = False
        self._runs += 1

    def conclude(self) -> tuple[str, str | None]:
        turns, transport = self.transcript.finish(), self.transcript.transport
        self._begin(turns)
        # A session that began in an earlier run brings its first answer, which shows the revision.
        firsts = (t.session.first_served for t in turns if t.session and t.session.first_served)
        self.ledger.add_exchanges(transport, dict.fromkeys([*firsts, *turns]))
        verdicts = Verdicts(self._plan, transport, turns)
        for revision in verdicts.revisions():
            self.ledger.add(transport, revision, [], verdicts.at(revision))
        output = self.ledger.finish(
            False, verdicts.trouble(self._redactor, self.transcript.unread, self._runs == 1)
        )
        return output.model_dump_json(), self.ledger.unrecorded

    def _completed(self, turn: Turn) -> None:
        """Exchanges are written as they end, in case this process is killed too. The first result
        shows the transport and the credentials, which the run's first line needs."""
        if self._is_writing or turn.is_result:
            self._begin([turn])
            self.ledger.add_exchanges(self.transcript.transport, [turn])

    def _begin(self, turns: list[Turn]) -> None:
        given = (turn.sent_header("Authorization") or "" for turn in turns)
        if not self._is_writing and (value := next(filter(None, given), None)):
            scheme = value.partition(" ")[0].lower()
            self._auth = scheme if scheme in ("bearer", "basic") else "header"
            self.ledger.heading = replace(self.ledger.heading, auth=self._auth)
        self._is_writing = True


def _news() -> Iterator[Any]:
    # A tap that is killed may leave half of its last event.
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(sys.stdin.buffer)


def _answer(answer: object) -> None:
    data = pickle.dumps(answer)
    with suppress(OSError):
        while data:
            data = data[os.write(1, data) :]


def _keep(plan: TapPlan, root: Root | None, news: Iterator[Any]) -> None:
    keeping, server = _Keeping(plan, root), None
    with ExitStack() as stack:
        stack.callback(lambda: keeping.ledger.close())
        _answer(None)
        if next(news, None) != UNDER_WAY:
            return
        for event in news:
            if isinstance(event, Started | Exited):
                server = event.pid if isinstance(event, Started) else None
            if keeping.transcript.should_roll_over(event):
                _answer(keeping.conclude())
                keeping.roll_over()
            keeping.transcript.tell(event)
        if server:  # whoever killed the tap took it for the server
            system.end_group(server, force=True)
        concluded = keeping.conclude()
    _answer(concluded)


def main() -> None:
    for number in (signal.SIGINT, *system.ENDINGS):
        signal.signal(number, signal.SIG_IGN)
    news = _news()
    try:
        if started := next(news, None):
            _keep(started[0], started[1], news)
        _answer(DONE)
    except ProbeError as error:
        _answer(error)
    except Exception as error:
        if "--debug" in sys.argv:
            print(without_any_secret(traceback.format_exc()), file=sys.stderr)
        _answer(ProbeError(without_any_secret(cause_of(error))))


if __name__ == "__main__":
    main()
