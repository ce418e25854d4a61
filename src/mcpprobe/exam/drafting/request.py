"""From a glob and a revision to a drafted bank, or to the reason why there is none."""

import shlex

from mcpprobe.errors import DamagedEvidence, UsageError
from mcpprobe.exam.citations import Sources
from mcpprobe.exam.drafting.questions import Drafted, draft_questions
from mcpprobe.exam.unobserved import check_subject, fixture_for
from mcpprobe.probes.catalogue import catalogue, matching
from mcpprobe.spec.terms import REVISION_PROBE


def draft_bank(sources: Sources, glob: str, revision: str) -> Drafted:
    check_subject(REVISION_PROBE, revision)
    matched = matching(glob)
    probes = [id_ for id_ in matched if revision in catalogue()[id_].revisions]
    if not probes:
        others = sorted({other for id_ in matched for other in catalogue()[id_].revisions})
        raise UsageError(
            f"No probe that matches {glob!r} applies to {revision}. "
            f"Choose from {', '.join(others)}."
        )
    drafted = draft_questions(sources, probes, revision)
    if drafted.questions:
        return drafted
    if not drafted.no_evidence:
        raise UsageError(
            f"No probe that matches {glob!r} at {revision} has an outline with "
            "three plainly wrong, plausible distractors. "
            "Widen the glob, or write the question and use `mcpprobe exam cite`."
        )
    if sources.damage:
        raise DamagedEvidence(next(iter(sources.damage.values())))
    probe = catalogue()[drafted.no_evidence[0]]
    command = ["mcpprobe", "run", fixture_for(probe, revision), "--revision", revision]
    command += ["--transport", probe.transports[0].value] * (len(probe.transports) == 1)
    command += ["--only", glob, "--root", str(sources.root.path)]
    raise UsageError(
        f"No conforming exchange at {revision} has been observed for {glob!r}. "
        f"Record one with: {shlex.join(command)}"
    )
