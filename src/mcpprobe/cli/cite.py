"""`mcpprobe cite`."""

from mcpprobe.cli.citing import (
    ProseFormat,
    ProseFormatOption,
    RevisionOption,
    SubjectArgument,
    TargetOption,
    adopt,
    choose,
    print_text,
    tell_of_damage,
)
from mcpprobe.cli.common import DebugOption, RootOption, print_json


def cite(
    what: SubjectArgument,
    revision: RevisionOption = None,
    target: TargetOption = None,
    format: ProseFormatOption = ProseFormat.TEXT,
    root: RootOption = None,
    debug: DebugOption = False,
) -> None:
    """Print one sentence that cites a record.

    Give its id, or a probe and --revision for the newest record. A run that the package carries is
    copied into the root, so that it can be verified there.
    """
    from mcpprobe.evidence.root import Root
    from mcpprobe.exam.sources import Sources
    from mcpprobe.report.exam_citing import citation_json, citation_markdown

    sources = Sources(Root.find(root))
    citation = choose(sources, what, revision, target)
    adopt(citation)
    if format is ProseFormat.JSON:
        print_json(citation_json(citation))
    elif format is ProseFormat.MARKDOWN:
        print_text(citation_markdown(citation) + "\n")
    else:
        print_text(citation.sentence + "\n")
    tell_of_damage(sources)
