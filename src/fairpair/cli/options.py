"""The kinds of value that several commands' options take."""

from typing import Annotated

from cyclopts import Parameter, validators

Names = Annotated[tuple[str, ...], Parameter(consume_multiple=False)]
Count = Annotated[int | None, Parameter(validator=validators.Number(gt=0))]
Cost = Annotated[float | None, Parameter(validator=validators.Number(gt=0))]
