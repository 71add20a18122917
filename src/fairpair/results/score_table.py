"""Scores that have left memory, and can still be read as if they had not.

A score is about 28 KB of objects. Here it is a code for each field: values that episodes share
are in memory once, and the others are on disk until they are read.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Self, cast

from pydantic import BaseModel

from fairpair.analysis.metrics import Tax
from fairpair.analysis.scores import Axes, EpisodeScore
from fairpair.system.spill import Codes, SpillFile, ValuePool

# Every pass over a run reads a field or two of these, so each field is stored by itself.
_BY_FIELD = (Tax, Axes)
# Every pass groups by these, and the manifest holds their values anyway.
_NEVER_SPILLED = ("case", "unit", "scenario")


class ScoreTable:
    """Holds scores by column. It only grows."""

    def __init__(self) -> None:
        self._rows = _Rows(EpisodeScore, SpillFile())

    def add(self, score: EpisodeScore) -> EpisodeScore:
        """Return a read-only stand-in for the score, which reads a field when it is asked for."""
        return cast(EpisodeScore, self._rows.get(self._rows.put(score)))


class _Rows:
    """The instances of one model. Like a pool, it gives each a code."""

    def __init__(self, model: type[BaseModel], file: SpillFile) -> None:
        self._stored_class, self._count = _stored_class(model), 0
        self.columns: dict[str, tuple[Codes, ValuePool | _Rows]] = {}
        for name, field in model.model_fields.items():
            pool: ValuePool | _Rows
            if field.annotation in _BY_FIELD:
                pool = _Rows(cast(type[BaseModel], field.annotation), file)
            else:
                pool = ValuePool(file, 2**62) if name in _NEVER_SPILLED else ValuePool(file)
            self.columns[name] = Codes(), pool

    def put(self, value: Any) -> int:
        if isinstance(value, _StoredModel) and value._rows is self:
            return value._code
        return self.add({name: getattr(value, name) for name in self.columns})

    def add(self, values: Mapping[str, Any], like: int = 0) -> int:
        """Add a row with these values, and for the other fields those of the row `like`."""
        row = [  # whole before any of it is added, since the disk may be full
            (codes, pool.put(values[name]) if name in values else codes.items[like])
            for name, (codes, pool) in self.columns.items()
        ]
        for codes, code in row:
            codes.append(code)
        self._count += 1
        return self._count - 1

    def get(self, code: int) -> "_StoredModel":
        return self._stored_class(self, code)


class _StoredModel:
    """Stands in for a model, with its fields and its properties."""

    __slots__ = ("_code", "_rows")
    _model: ClassVar[type[BaseModel]]

    def __init__(self, rows: _Rows, code: int) -> None:
        self._rows, self._code = rows, code

    def model_copy(self, *, update: Mapping[str, Any]) -> Self:
        return type(self)(self._rows, self._rows.add(update, like=self._code))

    def _whole(self) -> BaseModel:
        values = {name: getattr(self, name) for name in self._rows.columns}
        parts = {
            name: part._whole() for name, part in values.items() if isinstance(part, _StoredModel)
        }
        return self._model.model_construct(None, **values | parts)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole(), name)

    def __iter__(self) -> Any:
        return iter(self._whole())

    def __eq__(self, other: object) -> bool:
        return self._whole() == (other._whole() if isinstance(other, _StoredModel) else other)

    def __repr__(self) -> str:
        return repr(self._whole())

    def __reduce__(self) -> Any:
        """Another process gets the model itself."""
        return _same, (self._whole(),)


def _same(model: BaseModel) -> BaseModel:
    return model


@cache
def _stored_class(model: type[BaseModel]) -> type[_StoredModel]:
    def field(name: str) -> property:
        def read(row: _StoredModel) -> Any:
            codes, pool = row._rows.columns[name]
            return pool.get(codes.items[row._code])

        return property(read)

    members = {name: each for name, each in vars(model).items() if isinstance(each, property)}
    members |= {name: field(name) for name in model.model_fields}
    return type(
        f"Stored{model.__name__}", (_StoredModel,), {"__slots__": (), "_model": model, **members}
    )
