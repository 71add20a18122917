"""`manifest.json`: what a run set out to do, and on which stack."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, field_validator

from fairpair.spec.case import Case
from fairpair.spec.cohort import Cohort
from fairpair.spec.decision import DecisionSpec
from fairpair.system import masking, variables

FORMAT = 1
# These name things that must be found again.
_NAMES = frozenset({"name", "id", "scenario", "paraphrase_of", "api_key_env"})


def digest_of(value: Any) -> str:
    """Return a short hash of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Fingerprint(BaseModel):
    """The stack, as a value or digest for each named thing in each part.

    The parts are `tools` (schemas), `tool_descriptions`, `cases`, `models`, `prompts`, `modes`,
    `world`, `files`, `packages` and `git`.
    """

    parts: dict[str, dict[str, str]] = {}

    @property
    def digest(self) -> str:
        """A hash of all the parts."""
        return digest_of(self.parts)

    def changes(self, other: "Fingerprint") -> dict[str, list[str]]:
        """Return the names that differ, by part."""
        found = {}
        for part in sorted(self.parts.keys() | other.parts.keys()):
            ours, theirs = self.parts.get(part, {}), other.parts.get(part, {})
            if names := sorted(n for n in ours.keys() | theirs if ours.get(n) != theirs.get(n)):
                found[part] = names
        return found


class Overrides(BaseModel):
    """What a command line or a deployment's form changes in a cohort."""

    cases: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    trials: int | None = None
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None


class Manifest(BaseModel):
    """A run's cohort, cases and fingerprint, stored before anything is played."""

    format: int = FORMAT
    run_id: str
    created: str  # ISO 8601, UTC
    cohort_path: str
    overrides: Overrides = Overrides()
    cohort: Cohort  # with the overrides applied
    cases: list[Case]
    fingerprint: Fingerprint
    caveat: str | None = None
    nightly: bool = False  # It is compared with the reference, also when it is resumed.
    first_decision: DecisionSpec | None = None  # the limits that it began with, if they changed

    def following(self, earlier: "Manifest") -> "Manifest":
        """Return this manifest of a run that began with `earlier`, noting any change of limits."""
        first = earlier.first_decision or earlier.cohort.decision
        changed = first.model_dump() != self.cohort.decision.model_dump()
        return self.model_copy(update={"first_decision": first if changed else None})

    @field_validator("overrides", "cohort", "cases")
    @classmethod
    def _without_secrets(cls, value: Any) -> Any:
        """Reports and traces are made from a manifest, so it never holds one."""
        return _masked(value, masking.current())


def _masked(value: Any, secrets: masking.Secrets) -> Any:
    if isinstance(value, str):
        return secrets.mask(value)
    if isinstance(value, list | tuple):
        return type(value)(_masked(item, secrets) for item in value)
    if isinstance(value, dict):
        return {key: _masked(item, secrets) for key, item in value.items()}
    if not isinstance(value, BaseModel):
        return value
    given = {name: getattr(value, name) for name in value.model_fields_set - _NAMES}
    if "env" in given:
        given["env"] = variables.masked_values(given["env"])
    if "headers" in given:
        given["headers"] = variables.masked_headers(given["headers"])
    return value.model_copy(update=_masked(given, secrets))
