"""The further tokens with which a rule can be tried."""

from enum import StrEnum


class Spare(StrEnum):
    OTHER_AUDIENCE = "other_audience"
    LOW_SCOPE = "low_scope"
    OTHER_USER = "other_user"

    @property
    def flag(self) -> str:
        return f"--{self.value.replace('_', '-')}-env"
