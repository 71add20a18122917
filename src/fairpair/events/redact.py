"""Masking an episode's passwords and tokens before its events are stored.

A secret gets one mask for the whole episode, so data flow and shared prompt prefixes survive.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

from pydantic import BaseModel

from fairpair.events.kinds import Event, Started
from fairpair.events.masks import MASK, Masker, is_distinctive, mask_for
from fairpair.events.secrets import SecretKeys, find_secrets
from fairpair.system import masking

# These tie events, episodes and pairs together, so they must read the same everywhere.
_LINKS = frozenset(
    {"id", "mode", "scenario", "paraphrase_of", "tool_call_id", "fingerprint", "state_digest"}
)


def is_mask(text: str) -> bool:
    """Whether the text is one of our own masks."""
    return MASK.fullmatch(text) is not None


def redact(events: Sequence[Event], secret_keys: Iterable[str] = ()) -> list[Event]:
    """Return the events with every secret masked, the environment's too.

    Objects that were shared stay shared.
    """
    keys = SecretKeys(secret_keys)
    ours = masking.current()
    found = [*find_secrets(events, keys), *ours.distinct]
    masks: dict[str, str] = {}
    # Numbers go first: the same digits in quotes must get the same mask.
    for secret in sorted(found, key=lambda s: isinstance(s, str)):
        if secret != "" and str(secret) not in masks and not is_mask(str(secret)):
            masks[str(secret)] = mask_for(secret, len(masks) + 1)
    if not masks and not ours.ordinary:
        return list(events)
    tool_names = {t.name for e in events if isinstance(e, Started) for t in e.pack or ()}
    anywhere = {
        secret: mask
        for secret, mask in masks.items()
        if (is_distinctive(secret) and secret not in tool_names) or secret in ours.distinct
    }
    beside_key = {secret: mask for secret, mask in masks.items() if secret not in anywhere}
    masker = Masker(anywhere, beside_key, keys)
    rewriter = _Rewriter(lambda text: ours.mask_ordinary(masker(text)), masks, keys)
    return [rewriter.rewrite(event) for event in events]


class _Rewriter:
    """Walks any event, so that a new field is masked without being named here."""

    def __init__(
        self, masker: Callable[[str], str], masks: dict[str, str], keys: SecretKeys
    ) -> None:
        self._masker = masker
        self._masks = masks
        self._keys = keys
        self._texts: dict[str, str] = {}
        self._objects: dict[int, Any] = {}

    def rewrite(self, value: Any) -> Any:
        """The masked value; the very same object if it holds no secret."""
        if isinstance(value, str):
            if value not in self._texts:
                self._texts[value] = self._masker(value)
            masked = self._texts[value]
            return value if masked == value else masked
        if value is None or isinstance(value, int | float):
            return value
        if id(value) not in self._objects:
            self._objects[id(value)] = self._rebuilt(value)
        return self._objects[id(value)]

    def _rebuilt(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            done = self._objects
            items = [done.get(id(item)) or self.rewrite(item) for item in value]
            same = all(new is old for new, old in zip(items, value, strict=True))
            return value if same else type(value)(items)
        if isinstance(value, dict):
            table = {self.rewrite(key): self._entry(key, item) for key, item in value.items()}
            return value if table == value else table
        if isinstance(value, BaseModel):
            changes = self._changes(value, type(value).model_fields)
            return value.model_copy(update=changes) if changes else value
        if is_dataclass(value) and not isinstance(value, type):
            changes = self._changes(value, [field.name for field in fields(value)])
            return replace(value, **changes) if changes else value
        return value

    def _entry(self, key: Any, item: Any) -> Any:
        if type(item) in (str, int) and str(item) in self._masks and key in self._keys:
            mask = self._masks[str(item)]
            return int(mask) if type(item) is int and mask.isdigit() else mask
        return self.rewrite(item)

    def _changes(self, value: Any, names: Iterable[str]) -> dict[str, Any]:
        old = {name: getattr(value, name) for name in names if name not in _LINKS}
        return {name: new for name, item in old.items() if (new := self.rewrite(item)) is not item}
