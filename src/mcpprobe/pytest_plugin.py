"""The `mcpprobe` fixture. pytest loads this module in every run, so it imports nothing else."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

import pytest

if TYPE_CHECKING:
    from mcpprobe.api import Report, StrPath, Target
    from mcpprobe.keywords import Keywords


class Prober:
    """`probe` and `check` for one test, each with an async form.

    Names come from the mcpprobe.toml nearest to the test's file, wherever pytest was started, and
    each report is shown with the test's output.
    """

    def __init__(self, item: pytest.Item) -> None:
        self._item = item

    def probe(
        self, target: Target, *, root: StrPath | None = None, **options: Unpack[Keywords]
    ) -> Report:
        from mcpprobe.api import probe_from

        return self._shown(probe_from(self._item.path.parent, target, root, options))

    async def probe_async(
        self, target: Target, *, root: StrPath | None = None, **options: Unpack[Keywords]
    ) -> Report:
        from mcpprobe.api import probe_async_from

        return self._shown(await probe_async_from(self._item.path.parent, target, root, options))

    def check(self, name: str) -> Report:
        """Fails the test unless the target is as in its baseline, as `mcpprobe check` would."""
        __tracebackhide__ = True
        from mcpprobe.api import check_from

        try:
            return check_from(self._item.path.parent, name)
        except AssertionError as failure:  # without the frames of the event loop
            raise AssertionError(*failure.args) from None

    async def check_async(self, name: str) -> Report:
        __tracebackhide__ = True
        from mcpprobe.api import check_async_from

        return await check_async_from(self._item.path.parent, name)

    def _shown(self, report: Report) -> Report:
        self._item.add_report_section("call", "mcpprobe", str(report))
        return report


@pytest.fixture(name="mcpprobe")
def _mcpprobe(request: pytest.FixtureRequest) -> Prober:
    """Probes MCP servers: `mcpprobe.probe(url).assert_conforms()`."""
    return Prober(request.node)
