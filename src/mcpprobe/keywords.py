"""The keywords of `probe`. `make generated` writes this file from `targets/options.py`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class Keywords(TypedDict, total=False):
    """Each means what the same key does in mcpprobe.toml."""

    revisions: str | Sequence[str]
    transport: Literal["auto", "http", "sse", "stdio"]
    only: str | Sequence[str]
    skip: str | Sequence[str]
    calls: Mapping[str, Mapping[str, Any]] | Sequence[str]
    vary_arguments: bool
    answer: Mapping[str, Any]
    steps: Sequence[Mapping[str, Any]]
    explore: str | Sequence[str]
    explore_destructive: bool
    max_calls: int
    seed: int
    quick: bool
    name: str
    label: str
    bearer_env: str
    anonymous: bool
    client_id: str
    client_secret_env: str
    issuer: str
    scope: str
    client_cert: str | PathLike[str]
    client_key: str | PathLike[str]
    ca_cert: str | PathLike[str]
    other_audience_env: str
    low_scope_env: str
    other_user_env: str
    expired_token_env: str
    headers: Mapping[str, str]
    env: Mapping[str, str]
    cwd: str | PathLike[str]
    timeout: float
    deadline: float
    slow: float
    start_timeout: float
    rate: float
    concurrency: int
    single_instance: bool
    idle: float
    keep_content: bool
