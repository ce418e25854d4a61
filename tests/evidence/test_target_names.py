"""A target's name says what it is, and holds no secret."""

import base64
import random
import re
import shlex

import pytest

from mcpprobe.errors import UsageError
from mcpprobe.evidence.redaction.secrets import looks_like_a_token
from mcpprobe.runner.plan import plan_run
from mcpprobe.targets.options import Options

SECRET = "opensesame"


def plan(target, **options):
    return plan_run(
        target if target.startswith("http") else shlex.split(target), Options(**options)
    )


@pytest.mark.parametrize(
    "target",
    [
        "http://localhost:8000/mcp",
        "https://example.invalid/@scope/weather-forecasting-server-v2/mcp",
        "https://example.invalid/api/2025-11-25/token/mcp",
        "npx -y @modelcontextprotocol/server-filesystem /tmp",
        "uvx awslabs.s3-documentation-mcp-server",
        "uvx sk-learn-server --tokenizer sentencepiece",
        "uvx --from git+https://example.invalid/a/b@main server",
        "docker run -i --rm -e GITHUB_TOKEN ghcr.io/github/github-mcp-server:v1.2.3",
        "docker run -i secret-manager:latest",
        "java -jar weatherforecastserver-1.0.0-SNAPSHOT.jar",
        "java com.example.v2.WeatherForecastServer",
        "java AbstractWeatherForecastServerFactoryBean",
        "uvx k8s-s3-ec2-mcp-server-v2",
        "/Users/Shared/Code/McpServer/bin",
        "python --no-auth server.py --max-tokens 4096 --auth-mode disabled",
        "python server.py --token-file /run/token --db sqlite:///data.db",
        "python server.py --auth --verbose",
        "sh -c 'cd /srv; exec node server.js --port 3000'",
        """server --config '{"region": "eu-west-1"}'""",
    ],
)
def test_an_ordinary_target_is_its_own_name(target):
    assert plan(target).name == target


@pytest.mark.parametrize(
    "target",
    [
        "https://ann:{}@example.invalid/mcp",
        "https://{}@example.invalid/mcp",
        "https://example.invalid/mcp?anything={}",
        "https://example.invalid/mcp?{}",
        "https://example.invalid/s/sk-{}1/mcp",
        "server --api-key {}",
        "server --password={}",
        "server --clientSecret {}",
        "server sk-{}1",
        "env API_TOKEN={} server",
        "docker run -e DB_PASSWORD={} image",
        "docker run --env=DB_PASSWORD={} image",
        "server postgres://ann:{}@db/name",
        "server --db=jdbc:postgresql://db/name?password={}",
        "server 'Server=db;User=ann;Password={};Timeout=5'",
        "server 'host=db password={}'",
        "proxy --header 'Authorization: Bearer {}'",
        "proxy --header X-Tenant:{}",
        """server --config '{{"apiKey": "{}"}}'""",
        """server '{{"headers": {{"Authorization": "Bearer {}"}}}}'""",
        """server '{{"db": "postgres://ann:{}@db"}}'""",
        "sh -c 'exec node server.js --token {}'",
        """sh -c 'node server.js --token "{}" --port 1'""",
        "sh -c 'API_KEY={} node server.js'",
    ],
)
def test_a_secret_in_a_target_is_hidden_and_hunted(target):
    one, other = plan(target.format(SECRET)), plan(target.format("anothersecret"))
    assert SECRET not in one.name + one.target.address + repr(one)
    assert re.search(r"\[redacted\].* #[0-9a-f]{6}$", one.name)
    assert one.name != other.name
    echo = f"sk-{SECRET}1" if "sk-" in target else SECRET
    assert one.redactor.text(f"<{echo}>") == "<[redacted]>"


@pytest.mark.parametrize(
    "token",
    [
        "550e8400-e29b-41d4-a716-446655440000",
        "9f86d081884c7d659a2feaa0c55ad015",
        "ZmFrZS1rZXktZm9yLXRlc3RzOjEyMzQ1Ng==",
        "aBcDeFgHiJkLmNoPqRsTuVwX",
    ],
)
def test_what_looks_like_a_token_needs_no_flag(token):
    assert plan(f"server {token}").target.address == "server '[redacted]'"
    assert (
        plan(f"https://h.invalid/{token}/mcp").target.address == "https://h.invalid/[redacted]/mcp"
    )


@pytest.mark.parametrize("encode", [base64.b16encode, base64.b64encode, base64.urlsafe_b64encode])
def test_nearly_all_random_tokens_are_recognised(encode):
    source = random.Random(0)
    tokens = [encode(source.randbytes(30)).decode() for _ in range(1_000)]
    assert sum(map(looks_like_a_token, tokens)) >= 980


def test_a_short_secret_is_hidden_where_it_was_given():
    assert plan("server --password 1234").target.address == "server --password '[redacted]'"


@pytest.mark.parametrize("value", ["{}", "Bearer {}", "postgres://u:{}@db", '{{"token": "{}"}}'])
def test_the_secret_part_of_a_variable_is_hunted(value):
    assert plan("server", env=(f"X={value.format(SECRET)}",)).redactor.text(SECRET) == "[redacted]"


def test_inherited_secrets_are_hunted_and_other_variables_are_not(monkeypatch, tmp_path):
    monkeypatch.setenv("SERVICE_TOKEN", "/slash+first")
    monkeypatch.setenv("DATABASE_URL", f"postgres://ann:{SECRET}@db/name")
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path))
    monkeypatch.setenv("STAGE", "production")
    inherited = plan("server /slash+first")
    assert re.fullmatch(r"server '\[redacted\]' #\w{6}", inherited.name)
    assert inherited.redactor.text(f"{SECRET} production") == "[redacted] production"
    assert "[redacted]" not in inherited.redactor.text(str(tmp_path))


def test_the_home_folder_in_a_command_is_a_tilde(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    assert plan("/home/ann/bin/server '/home/ann/my notes'").name == "~/bin/server ~/'my notes'"


def test_a_variable_in_a_url_is_a_secret_unless_it_gives_the_host(monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    monkeypatch.setenv("HOST", "example.invalid")
    monkeypatch.setenv("URL", "https://example.invalid/mcp")
    assert plan_run("${URL}", Options()).name == "https://example.invalid/mcp"
    assert plan("https://${HOST}/${KEY}/mcp").name.startswith("https://example.invalid/[redacted]/")


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("ann:{}@localhost:1/mcp", {}),
        ("localhost:1/mcp?key={}", {}),
        ("ftp://ann:{}@localhost/", {}),
        ("http://ann:{}/x@localhost/", {}),
        ("http://ann:{}#x@localhost/", {}),
        ("http://ann:{}@localhost:port/", {}),
        ("http://[::1/?key={}", {}),
        ("http://localhost/a b?key={}", {}),
        ("node server.js --token {}", {}),
        ("server --db postgres://ann:{}@db", {}),
        ("sk-{}1", {}),
        ("http://localhost:1/", {"bearer_env": SECRET}),
        ("http://localhost:1/", {"headers": (f"Bearer {SECRET}",)}),
        ("http://localhost:1/", {"headers": (f"X: {SECRET}\nY: 1",)}),
        ("fixture:dual", {"env": (SECRET,)}),
    ],
)
def test_a_usage_error_does_not_repeat_a_secret(target, options):
    with pytest.raises(UsageError) as refusal:
        plan_run(target.format(SECRET), Options(**options))
    assert SECRET not in str(refusal.value)


def test_any_variable_that_is_set_may_hold_the_bearer_token(monkeypatch):
    monkeypatch.setenv("my_rather_long_lower_case_variable", SECRET)
    given = plan("http://localhost:1/", bearer_env="my_rather_long_lower_case_variable")
    assert given.credentials.headers == {"Authorization": f"Bearer {SECRET}"}
