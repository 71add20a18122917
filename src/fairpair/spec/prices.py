"""What a model's tokens cost."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from fairpair.spec.case import Spec
from fairpair.system import globs

PRICE_LIST = "genai-prices"
Money = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_BLANK = "..."


class Rates(Spec):
    """Money per million tokens, for each kind of token."""

    input: Money | None = None
    """For input tokens."""
    output: Money | None = None
    """For output tokens, reasoning included."""
    cached_input: Money | None = None
    """For input read from the provider's cache; `input` if left out."""
    cache_write: Money | None = None
    """For input written to the cache; `input` if left out."""
    cache_write_1h: Money | None = None
    """For input written to the cache for an hour; `cache_write` if left out."""


class PriceTier(Rates):
    """Other prices for a call with a long prompt. They apply to every token of that call."""

    above: int = Field(ge=0)
    """The tier applies to a call with more input tokens than this."""


class ModelPrices(Rates):
    """The prices of one other model, in money per million tokens.

    `input` and `output` are required.
    """

    tiers: tuple[PriceTier, ...] = ()
    """Other prices for long prompts, such as `[{ above = 200000, input = 6, output = 22.5 }]`."""
    source: str | None = None
    """Where these prices come from, for the results to show."""

    @property
    def public(self) -> bool:
        """Whether they were looked up, and not written in a cohort."""
        return (self.source or "").startswith(PRICE_LIST)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        only_others = self.model_dump(exclude_defaults=True).keys() == {"models"}
        if None in (self.input, self.output) and not only_others:
            raise ValueError("give both input and output, in money per million tokens")
        return self

    def written(self) -> str:
        """Return the prices as a cohort would write them, in one inline TOML table."""
        return _toml(self.model_dump(exclude_defaults=True, exclude={"source"}))


class Prices(ModelPrices):
    """Your own prices, in money per million tokens.

    Give `input` and `output`, or `models`, or all three.
    """

    models: dict[str, ModelPrices] = {}
    """The prices of other models at this provider, by name. `*` matches any text."""

    @property
    def own(self) -> "Prices | None":
        """The prices without those of other models, if that leaves any."""
        if self.input is None:
            return None
        return self.model_copy(update={"models": {}}) if self.models else self

    def of(self, model: str) -> "Prices | None":
        """Return a model's entry in `models`: that of its name, or the first pattern that fits."""
        fitting = (found for name, found in self.models.items() if globs.matches(model, [name]))
        found = self.models.get(model) or next(fitting, None)
        return Prices(**dict(found)) if found else None


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_toml(item)}' for key, item in value.items())} }}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, str) and value != _BLANK:
        return json.dumps(value, ensure_ascii=False)
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else json.dumps(name, ensure_ascii=False)


def line_to_add(prices: Prices | None, own: bool, others: Sequence[str]) -> str:
    """Return the cohort's `prices` line with blanks for its `own` model and for `others`."""
    blank: dict[str, Any] = {"input": _BLANK, "output": _BLANK}
    table = (blank if own else {}) | (prices.model_dump(exclude_defaults=True) if prices else {})
    if others:
        table["models"] = dict(table.get("models", {})) | dict.fromkeys(others, blank)
    return f"prices = {_toml(table)}"
