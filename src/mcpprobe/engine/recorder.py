"""The ledger of a server's run."""

from typing import Any

from mcpprobe.engine.ledger import Heading, Ledger
from mcpprobe.engine.plan import Plan
from mcpprobe.evidence.exchanges import ExchangeCodec
from mcpprobe.evidence.root import Root


class Recorder(Ledger):
    def __init__(self, plan: Plan, root: Root | None) -> None:
        address = plan.redactor.text(plan.target.address, home="~")
        heading = Heading(
            plan.name, plan.target.kind, plan.credentials.method, address, _stored_options(plan)
        )
        keep_content = plan.options.keep_content or plan.target.fixture is not None
        codec = ExchangeCodec(plan.redactor, plan.credentials.headers, keep_content)
        super().__init__(heading, plan.redactor, codec, root)


def _stored_options(plan: Plan) -> dict[str, Any]:
    """Of tools, headers and variables, only the names."""
    options = plan.options
    return {
        "revisions": options.revisions,
        "transport": options.transport or "auto",
        "only": options.only,
        "skip": options.skip,
        "quick": options.quick,
        "calls": [call.tool for call in plan.setting.calls],
        "vary_arguments": options.vary_arguments,
        "answered": options.answer is not None,
        "headers": list(plan.credentials.headers),
        **plan.credentials.described,
        "env": list(plan.env),
        **{name.replace("-", "_"): seconds for name, seconds in options.clocks.items()},
        "keep_content": options.keep_content,
    }
