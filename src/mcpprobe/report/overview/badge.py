"""The report as an SVG badge: the revisions that were spoken, and when.

Its colours are the same whatever was found, because it is no rating.
"""

from collections.abc import Iterator
from html import escape

from mcpprobe.errors import UsageError
from mcpprobe.evidence.history.series import Standing
from mcpprobe.evidence.history.timeline import selector
from mcpprobe.report.overview.survey import ReportSource
from mcpprobe.report.text import printable

_MOST_TARGETS = 8
_LONGEST_NAME = 48
_HEIGHT, _GAP, _PADDING, _LETTER = 20, 2, 7, 6.4  # pixels
_COLOURS = ("#3d4450", "#0b5cc4", "#596370")


def badge(source: ReportSource) -> Iterator[str]:
    """A line for each target, since no result carries over to another transport."""
    standings = []
    for series, standing in source:
        standings += [standing] * (not series.of_host)
        if len(standings) > _MOST_TARGETS:
            raise UsageError(
                f"A badge has room for {_MOST_TARGETS} targets. Name the one that it is for, "
                "as in: mcpprobe report NAME --format badge"
            )
    if not standings:
        raise UsageError("A badge is of a server or a client. Name one, and not a tapped host.")
    names = [selector(s.target).removesuffix("@none") for s in standings]
    lines = [
        _texts(s, n if len(names) > 1 else "MCP") for s, n in zip(standings, names, strict=True)
    ]
    widths = [max(map(_width, column)) + 2 * _PADDING for column in zip(*lines, strict=True)]
    said = escape("; ".join(": ".join(line) for line in lines))
    height = len(lines) * (_HEIGHT + _GAP) - _GAP
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{sum(widths)}" height="{height}" '
        f'role="img" aria-label="{said}" font-family="Verdana, DejaVu Sans, sans-serif" '
        f'font-size="11">\n<title>{said}</title>\n'
    )
    for number, line in enumerate(lines):
        x, y = 0, number * (_HEIGHT + _GAP)
        for text, width, colour in zip(line, widths, _COLOURS, strict=True):
            yield (
                f'<rect x="{x}" y="{y}" width="{width}" height="{_HEIGHT}" fill="{colour}"/>'
                f'<text x="{x + _PADDING}" y="{y + 14}" textLength="{_width(text)}" '
                f'lengthAdjust="spacingAndGlyphs" fill="#fff">{escape(text)}</text>\n'
            )
            x += width
    yield "</svg>\n"


def _texts(standing: Standing, name: str) -> tuple[str, str, str]:
    """The date is that of the revisions shown, which a later run may not have tried."""
    spoken = standing.spoken
    days = sorted(record.observed_at[:10] for record in spoken or standing.records)
    seen = " to ".join(dict.fromkeys((days[0], days[-1])))
    if standing.unanswered:
        seen += f", no answer {max(row.observed_at for row in standing.unanswered)[:10]}"
    revisions = " · ".join(record.revision for record in spoken) or "no revision spoken"
    name = name if len(name) <= _LONGEST_NAME else f"…{name[-_LONGEST_NAME:]}"
    return printable(name), printable(revisions), f"seen {seen}"


def _width(text: str) -> int:
    return round(sum(1.3 if c.isupper() else 0.6 if c in " ·" else 1 for c in text) * _LETTER)
