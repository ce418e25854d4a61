"""The process behind `random_values`. It answers each line, a schema, with a line of values."""

import json
import sys
from contextlib import suppress
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings, strategies
from hypothesis.configuration import set_hypothesis_home_dir


def values_of(schema: Any, number: int, count: int, formats: dict[str, list[str]]) -> list[Any]:
    from hypothesis_jsonschema import from_schema  # once Hypothesis has its folder

    values: list[Any] = []

    def note(value: Any) -> None:
        # The smallest fractions only make a division overflow.
        values.append(json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 6)))

    with suppress(Exception):  # it refuses some schemas, and finds no value for others
        samples = {name: strategies.sampled_from(each) for name, each in formats.items()}
        # Python's \d and \w match more than those of JSON Schema do.
        codec = "ascii" if '"pattern"' in json.dumps(schema) else "utf-8"
        limits = settings(
            max_examples=count,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            derandomize=False,
            verbosity=Verbosity.quiet,
            suppress_health_check=list(HealthCheck),
        )
        seed(number)(
            limits(given(from_schema(schema, custom_formats=samples, codec=codec))(note))
        )()
    return values


if __name__ == "__main__":
    set_hypothesis_home_dir(sys.argv[1])
    for line in sys.stdin:
        print(json.dumps(values_of(*json.loads(line))), flush=True)
