"""Keys about authorization, against the carried runs. The verdicts expected are model-labelled."""

import pytest

from mcpprobe.evidence.root import Root
from mcpprobe.exam.citations.sources import Sources

from support.citing import LEGACY, check, cite, write_bank

ABSENT, INVALID = "auth.unauthenticated-401", "auth.invalid-token-401"
SCOPE, AUDIENCE = "auth.insufficient-scope-403", "auth.audience"

REFUSALS = [
    ("A request to a protected server has no access token.", ABSENT, 401),
    ("A server requires authorization, and a client omits the Authorization header.", ABSENT, 401),
    ("In an authorized session, a request has no token.", "auth.token-on-every-request", 401),
    ("A request has an invalid bearer token.", INVALID, 401),
    ("A client presents an access token that has expired.", INVALID, 401),
    ("A server receives a valid token that was issued for another resource.", AUDIENCE, 401),
    ("A token has the wrong audience.", AUDIENCE, 401),
    ("A valid token lacks the scope that the operation needs.", SCOPE, 403),
    ("At a protected server, a token is missing the files:write scope.", SCOPE, 403),
    ("A token does not have the required scope.", SCOPE, 403),
]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return Sources(Root(tmp_path_factory.mktemp("carried")))


@pytest.fixture
def verdict(with_carried, sources, tmp_path):
    def judge(situation, status, probe):
        stem = f"{situation} In {LEGACY}, which status comes back?"
        bank = write_bank(tmp_path / "bank.json", (stem, f"*HTTP {status}", "HTTP 500"))
        cite(bank, "1", probe, LEGACY, sources)
        return check(bank, sources).questions[0].verdict

    return judge


@pytest.mark.parametrize(("situation", "probe", "status"), REFUSALS)
def test_a_key_is_held_against_the_refusal_that_the_stem_describes(
    verdict, situation, probe, status
):
    assert verdict(situation, status, probe) == "CORROBORATED"
    assert verdict(situation, {401: 403, 403: 401}[status], probe) == "CONTRADICTED"


@pytest.mark.parametrize(("situation", "probe", "status"), REFUSALS)
def test_another_refusal_neither_corroborates_nor_contradicts(verdict, situation, probe, status):
    for other in (ABSENT, INVALID) if status == 403 else (SCOPE, "http.origin-403"):
        assert {verdict(situation, key, other) for key in (401, 403)} == {"CITED"}


@pytest.mark.parametrize(
    ("situation", "status", "probe"),
    [
        ("An authorization request is malformed.", 400, ABSENT),
        ("A server gets a request with no token.", 200, ABSENT),
        ("A server that is not protected gets a request with no token.", 200, ABSENT),
        ("A client with no token fetches the protected resource metadata.", 200, ABSENT),
        ("A client sends an expired refresh token.", 400, INVALID),
        ("A client sends an invalid token to the token endpoint.", 400, INVALID),
        ("A client asks the authorization server for an invalid scope.", 400, SCOPE),
        ("A request has an expired token that also lacks the scope needed.", 401, SCOPE),
    ],
)
def test_a_right_key_about_something_else_is_not_contradicted(verdict, situation, status, probe):
    assert verdict(situation, status, probe) == "CITED"
