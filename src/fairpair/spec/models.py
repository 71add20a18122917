"""The models that a cohort calls, and the providers that serve them."""

import difflib
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fairpair.spec.case import Spec
from fairpair.spec.presets import presets
from fairpair.spec.prices import Prices
from fairpair.spec.values import Command, Count, Header, Seconds, Url, Variable

Api = Literal["chat", "responses", "messages", "gemini"]


class ModelSpec(Spec):
    """The model that the agents use, and how to reach its provider."""

    provider: str | None = None
    """A known provider, such as `openai` or `azure`. It sets this table's other keys to the usual
    values for that provider."""
    base_url: Url | None = None
    """The provider's URL, up to and including `/v1`."""
    name: str = "scripted"
    """The model's name at the provider."""
    api_key_env: Variable | None = None
    """The environment variable that holds the API key. Only the recorder reads it."""
    api_key_block: str | None = None
    """A Prefect Secret block that fills `api_key_env` when that is unset."""
    api_key_command: Command | None = None
    """A command that prints a token, in place of `api_key_env`. It runs again when the token
    expires."""
    api_key_seconds: Seconds = 300
    """How long a token from `api_key_command` is used, at most."""
    api_key_header: Header | None = None
    """The header for the key, if not the usual one. `Authorization` sends it as a bearer."""
    headers: dict[Header, str] = {}
    """More headers for each request. `${NAME}` is read from your environment."""
    alias: str | None = None
    """The name that agents see, for frameworks that reject unknown ones."""
    scripted: bool = False
    """Label results as scripted. With no `base_url`, the bundled scripted model answers."""
    stumble: float = Field(default=0.0, ge=0, le=1)
    """The share of cases on which the bundled scripted model makes a seeded mistake."""
    api: Api = "chat"
    """The API that built-in agents and the grader speak."""
    cache: bool = True
    """Whether built-in agents ask for prompt caching, on models that cache only when asked."""
    stream: bool = False
    """Whether built-in agents ask for streamed replies."""
    stream_options: bool = True
    """Whether the recorder asks Chat streams for usage. Some servers refuse that."""
    parameters: dict[str, Any] = {}
    """More fields for built-in agents' requests, such as `temperature`."""
    prices: Prices | None = None
    """Your own prices. Without them, a known provider's public ones apply."""
    priced_as: str | None = None
    """The public model whose prices apply, where `name` is a deployment's."""
    max_tools: Count = 128
    """The provider's limit on tools in one request. A larger pack is refused."""
    retries: int = Field(default=5, ge=0)
    """How many times the recorder repeats a request after a temporary fault, such as a 429 or a
    5xx."""
    read_seconds: Seconds | None = None
    """How long the provider may be silent. If left out, the budget's `seconds`, or at least 30."""
    requests_per_minute: Seconds | None = None
    """A rate limit, shared by every episode that uses this provider."""

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, data: Any) -> Any:
        name = data.get("provider") if isinstance(data, dict) else None
        return presets()[name].filled(data) if isinstance(name, str) and name in presets() else data

    @field_validator("provider")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        if name is not None and name not in presets():
            close = difflib.get_close_matches(name.lower(), presets(), 1)
            fix = f"Did you mean {close[0]}?" if close else f"Known are {', '.join(presets())}."
            raise ValueError(f"unknown provider. {fix} For any other, give only base_url")
        return name

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.provider and not self.base_url and not self.scripted:
            raise ValueError(f"give base_url, such as {presets()[self.provider].example}")
        if self.api_key_command and self.api_key_env:
            raise ValueError("give either api_key_env or api_key_command")
        if not self.base_url and not self.scripted:
            raise ValueError("give base_url and name, or scripted = true")
        named = "name" in self.model_fields_set or isinstance(self, ProviderSpec)
        if self.base_url and not self.scripted and not named:
            raise ValueError("give name, the model's name at the provider")
        if self.api_key_block and not self.api_key_env:
            raise ValueError("api_key_block needs api_key_env, the variable that it fills")
        return self


class ProviderSpec(ModelSpec):
    """Another provider, which gets the requests for the models that it lists.

    It also takes every key of `[model]`.
    """

    models: tuple[str, ...] = Field(min_length=1)
    """The models that it serves. `*` matches any text."""

    @model_validator(mode="after")
    def _alias_has_a_name(self) -> Self:
        if self.alias and "name" not in self.model_fields_set:
            raise ValueError("alias needs name, the model's name at the provider")
        return self


def same_provider(own: dict[str, Any], shared: dict[str, Any]) -> bool:
    """Whether a model's table that changes the `shared` one still leads to the same provider."""
    given = ({**shared, **own}, shared)
    usual = (presets().get(str(table.get("provider"))) for table in given)
    urls = {
        str(table.get("base_url") or (preset and preset.base_url))
        for table, preset in zip(given, usual, strict=True)
    }
    return len(urls) == 1 and given[0].get("provider") == shared.get("provider")
