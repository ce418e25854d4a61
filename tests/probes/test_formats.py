import pytest

from mcpprobe.probes.kit.finding import Check, tally
from mcpprobe.probes.kit.formats import (
    asks_for_a_secret,
    from_base64,
    is_meta_key,
    is_mime_type,
    is_timestamp,
    weakness,
)


@pytest.mark.parametrize(
    "key", ["", "a", "com.example/", "ui/resourceUri", "a-1.b/x_y.z-9", "progressToken"]
)
def test_valid_meta_keys(key):
    assert is_meta_key(key)


@pytest.mark.parametrize(
    "key", ["_private", "a_", "/a", "1a/b", "a-/b", "a..b/c", "a/b/c", "é", "a\n", "a b"]
)
def test_invalid_meta_keys(key):
    assert not is_meta_key(key)


@pytest.mark.parametrize(
    ("name", "schema", "is_secret"),
    [
        *((name, {}, True) for name in ("APIKey", "DBPassword", "db_pwd", "botToken", "otp")),
        *((name, {}, True) for name in ("password2", "password_confirmation", "seed_phrase")),
        *((name, {}, False) for name in ("pwd", "pin", "token", "name_of_secret", "ring_bearer")),
        *((name, {}, False) for name in ("erlang_otp", "delete_secret_confirmation")),
        ("cvv", {"type": "integer"}, True),
        ("secret", {"type": "integer"}, False),
        ("value", {"title": "API key (required)"}, True),
        ("value", {"title": "Name of the API key"}, False),
        ("value", {"description": "Paste your Stripe API key."}, True),
        ("value", {"description": "Why you need an API key"}, False),
        ("value", {"description": "Your email, never your password"}, False),
        ("value", {"description": "Your hint for the password"}, False),
    ],
)
def test_what_counts_as_a_secret(name, schema, is_secret):
    assert asks_for_a_secret(name, schema) == is_secret


@pytest.mark.parametrize(
    ("text", "decoded"),
    [
        ("", b""),
        ("aGk=", b"hi"),
        ("aGk", b"hi"),
        ("aG\r\nk=", b"hi"),
        ("a", None),
        ("a-_b", None),
        ("é", None),
        (7, None),
    ],
)
def test_base64(text, decoded):
    assert from_base64(text) == decoded


def test_mime_types_and_timestamps():
    assert all(
        map(is_mime_type, ["image/svg+xml", "text/html;profile=mcp-app", "audio/L16; rate=8000"])
    )
    assert not any(map(is_mime_type, ["png", "image/", "", None]))
    assert all(map(is_timestamp, ["2025-11-25T10:30:00Z", "2025-11-25t10:30:00.123456789+01:00"]))
    assert not any(map(is_timestamp, ["today", "2025-13-01T00:00:00Z", 1764066600, None]))


@pytest.mark.parametrize(
    "ids",
    [
        ["1", "2"],
        ["task-00000009", "task-00000010"],
        ["1764066600123", "1764066600187"],
        ["f" * 32] * 2,
        ["abcdef0a-end", "abcdef0b-end"],
    ],
)
def test_guessable_ids(ids):
    assert weakness(ids)


@pytest.mark.parametrize(
    "ids",
    [
        ["786512e2-9e0d-44bd-8f29-789f320fe840", "786512e2-1b7c-4a02-9d11-3c5e0a1f7b40"],
        ["01JD8X4M2Q7R5T9V3W6Y0Z1ABC", "01JD8X4M2RK3N8P5S2D7F4G9HJ"],  # the same clock, other noise
        ["tenant-7.d41d8cd9", "tenant-7.9e107d9d"],
    ],
)
def test_ids_with_a_common_part_are_not_accused(ids):
    assert weakness(ids) is None


@pytest.mark.parametrize(
    ("noun", "counted"),
    [
        ("reply", "2 replies"),
        ("_meta key", "2 _meta keys"),
        ("request without a log level", "2 requests without a log level"),
        ("message about a task", "2 messages about a task"),
    ],
)
def test_a_tally_counts_in_plain_english(noun, counted):
    assert tally(noun, [Check(None, None)] * 2).observed == f"{counted} checked, none at fault"
