"""What a sweep has finished, so that `--resume` can go on from there.

It only points to runs. It lies in a git-ignored folder, and losing it costs nothing but time.
"""

import hashlib
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from mcpprobe.errors import DamagedEvidence, UsageError
from mcpprobe.evidence.models import FORMAT, Diagnosis, Model, RunOutput
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store.runs import Run
from mcpprobe.evidence.store.writer import writing
from mcpprobe.runner.jobs import Job, repeater
from mcpprobe.runner.result import Result
from mcpprobe.runner.sweep import Shard
from mcpprobe.targets.entries import name_of


class _Done(Model):
    job: str
    path: str
    seconds: float
    trouble: Diagnosis | None


class Journal(ExitStack):
    def __init__(self, root: Root, listing: Path, shard: Shard, resume: bool) -> None:
        super().__init__()
        self._root, self._done = root, dict[str, _Done]()
        folder = root.pending.with_name(".sweeps")
        path = folder / _digest(f"{listing.resolve()} {shard}")
        with writing(root), ExitStack() as opened:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
            try:
                opened.enter_context(FileLock(path.with_suffix(".lock")).acquire(blocking=False))
            except Timeout:
                raise UsageError(f"A sweep of {listing} is already running in this root.") from None
            self._file = opened.enter_context(path.open("a+b", buffering=0))
            self._file.seek(0)
            if not resume:
                self._file.truncate()
            for line in self._file.readall().splitlines():
                with suppress(ValidationError):  # torn by a crash
                    done = _Done.model_validate_json(line)
                    self._done[done.job] = done
            self.enter_context(opened.pop_all())

    def note(self, job: Job, result: Result) -> None:
        output = result.output
        if output.path and not output.interrupted:
            done = _Done(
                job=_key(job), path=output.path, seconds=result.seconds, trouble=output.trouble
            )
            with suppress(OSError):  # the target would only be probed again
                self._file.write(b"\n" + done.model_dump_json().encode())

    def earlier(self, job: Job) -> Result | None:
        """The job's result, if this sweep has one and its run is still there."""
        done = self._done.pop(_key(job), None)
        if done is None:
            return None
        try:
            run = Run.read(self._root.path / done.path)
        except (OSError, DamagedEvidence):
            return None
        output = RunOutput(
            format=FORMAT,
            run=run.header.run,
            path=done.path,
            target=run.header.target,
            server=next((r.server for r in reversed(run.records) if r.server), None),
            interrupted=False,
            trouble=done.trouble,
            records=run.records,
        )
        named = job.options.named_revisions
        return Result(output, done.seconds, None, named, repeater(job), run.cited())


def _key(job: Job) -> str:
    """Another address or other options make it another job. A renewed credential does not."""
    entry, options = job.entry, job.options
    names = [name_of(pair) for pair in (*options.headers, *options.env)]
    return _digest(repr((entry.key, entry.what, entry.start, names, replace(options, slots=0))))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
