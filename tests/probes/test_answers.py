import pytest

from mcpprobe.probes.kit.answers import Answers


@pytest.mark.parametrize(
    ("declared", "mistake"),
    [
        ({"codes": (-32601,)}, "describe no situation"),
        ({"about": "ping"}, "name nothing that conforms"),
        ({"about": "ping", "says": "empty||nothing"}, "empty or padded"),
        ({"about": ("ping", "a |b"), "says": "empty"}, "empty or padded"),
        ({"about": "ping", "says": "pong", "never": "pong"}, "both sides"),
        ({"unknown": "method", "codes": (32601,)}, "outside JSON-RPC's range"),
        ({"unknown": "method", "statuses": (44,)}, "unknown HTTP status"),
        ({"unknown": "method", "outcome": "fails"}, "unknown outcome"),
        ({"unknown": "method", "says": "error", "actor": "proxy"}, "unknown actor"),
    ],
)
def test_a_mistaken_declaration_is_refused_at_once(declared, mistake):
    with pytest.raises(ValueError, match=mistake):
        Answers(**declared)
