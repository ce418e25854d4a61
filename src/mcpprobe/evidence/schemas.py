"""The published JSON Schemas."""

import json
from typing import Any

from pydantic.json_schema import models_json_schema

from mcpprobe.evidence.models import ENTRY_MODELS, Matrix, RunOutput
from mcpprobe.evidence.store.compacted_rows import CompactedMonth

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_DIGEST = {"type": "string", "pattern": "^[0-9a-f]{64}$"}


def published() -> dict[str, dict[str, Any]]:
    return {
        "run-output": _DIALECT | _output(),
        "run-entry": _DIALECT | _entry(),
        "matrix": _DIALECT | Matrix.model_json_schema(),
        "compacted-month": _DIALECT | CompactedMonth.model_json_schema(),
    }


def _output() -> Any:
    """The diagnosis keeps the name under which it was published."""
    return json.loads(json.dumps(RunOutput.model_json_schema()).replace("Diagnosis", "Trouble"))


def _entry() -> dict[str, Any]:
    refs, definitions = models_json_schema([(m, "validation") for m in ENTRY_MODELS.values()])
    return {
        "title": "One line of a run file",
        "type": "object",
        "required": ["index", "kind", "prev", "hash"],
        "properties": {
            "index": {"type": "integer", "minimum": 0},
            "kind": {"enum": list(ENTRY_MODELS)},
            "prev": {"anyOf": [_DIGEST, {"type": "null"}]},
            "hash": _DIGEST,
        },
        "allOf": [
            {"if": {"properties": {"kind": {"const": kind}}}, "then": refs[model, "validation"]}
            for kind, model in ENTRY_MODELS.items()
        ],
        **definitions,
    }
