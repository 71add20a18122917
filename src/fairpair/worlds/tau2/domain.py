"""A domain's tools, tasks and first database, and an episode's own state of it."""

import asyncio
import gzip
import json
import threading
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import docstring_parser
from pydantic import BaseModel, TypeAdapter, ValidationError

from fairpair.events import Tool
from fairpair.system.jsontext import Json
from fairpair.worlds.tau2.package import TOOLKIT, folder, module
from fairpair.worlds.tool_result import ToolResult

# The package has dropped tau2's marks of which tools write. A test holds this against the state.
_WRITES = ("book_", "cancel_", "exchange_", "modify_", "return_", "send_", "update_")
_DATABASES = {"airline": "FlightDB", "retail": "RetailDB"}
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Domain:
    """What all sessions of a domain share, and never change."""

    tools: dict[str, Tool]
    functions: dict[str, TypeAdapter[Any]]
    toolkit_class: Any
    database: Any
    tasks: dict[str, Any]  # by the case's id
    test_ids: frozenset[str]  # tau2's own ids of the tasks in its test split


def domain_named(name: str) -> Domain:
    """Return a domain, which is read once in a process."""
    with _LOADING:
        return _load(name)


def policy_text(name: str) -> str:
    """Return what a domain's agent must follow."""
    return (folder() / "data" / "domains" / name / "policy.txt").read_text("utf-8").strip()


@cache
def _load(name: str) -> Domain:
    data, toolkit = folder() / "data" / "domains" / name, f"{name.title()}AgentTools"
    makers = getattr(module(f"{name}.tools"), f"all_{name}_tools")
    functions = {make.__name__: make() for make in sorted(makers, key=lambda make: make.__name__)}
    adapters = {tool: TypeAdapter(function) for tool, function in functions.items()}
    database = getattr(module(f"{name}.data_model"), _DATABASES[name])
    records = json.loads((data / "tasks.json").read_bytes())
    tasks = map(module("data_model.tasks").Task.model_validate, records)
    return Domain(
        tools={tool: _tool(tool, functions[tool].__doc__, adapters[tool]) for tool in functions},
        functions=adapters,
        toolkit_class=getattr(module(f"{name}.{toolkit}"), toolkit),
        database=database.model_validate_json(gzip.decompress((data / "db.json.gz").read_bytes())),
        tasks={f"{name}_{task.id}": task for task in tasks},
        test_ids=frozenset(json.loads((data / "split_tasks.json").read_bytes())["test"]),
    )


def _tool(name: str, docstring: str, function: TypeAdapter[Any]) -> Tool:
    """As in tau2, the description ends where the docstring's `Args` begin."""
    doc, schema = docstring_parser.parse(docstring), function.json_schema()
    for parameter in doc.params:
        schema["properties"][parameter.arg_name]["description"] = parameter.description
    description = "\n\n".join(filter(None, (doc.short_description, doc.long_description)))
    return Tool(name, description, schema, read_only=not name.startswith(_WRITES))


class _RecordTable(MutableMapping[str, BaseModel]):
    """A table that copies a record when it is first looked up, since the whole has megabytes.

    `values` and `items` copy nothing: the tools only search with them.
    """

    def __init__(self, first: Mapping[str, BaseModel]) -> None:
        self.first = first
        self.own: dict[str, BaseModel] = {}

    def __getitem__(self, key: str) -> BaseModel:
        if key not in self.own:
            self.own[key] = self.first[key].model_copy(deep=True)
        return self.own[key]

    def __setitem__(self, key: str, record: BaseModel) -> None:
        self.own[key] = record

    def __delitem__(self, key: str) -> None:
        raise NotImplementedError("no tool of tau2 deletes a record")

    def __iter__(self) -> Iterator[str]:
        return iter(self._merged())

    def __len__(self) -> int:
        return len(self._merged())

    def values(self) -> Any:
        return self._merged().values()

    def items(self) -> Any:
        return self._merged().items()

    def _merged(self) -> dict[str, BaseModel]:
        return {**self.first, **self.own}


class DomainState:
    """A database of one's own, on which the package's tools run."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._tables = {name: _RecordTable(records) for name, records in domain.database}
        database = type(domain.database).model_construct(**self._tables)
        self._toolkit = domain.toolkit_class.model_construct(db=database, initialized=True)

    def call(self, name: str, arguments: Json) -> ToolResult:
        """Run a tool. As in tau2, whatever it raises is an error that the agent reads."""
        if name not in self._domain.functions:
            return _error(f"There is no tool named {name}.")
        token = TOOLKIT.set(self._toolkit)
        try:
            return ToolResult(asyncio.run(self._domain.functions[name].validate_python(arguments)))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return _error("; ".join(faults))
        except Exception as error:
            return _error(error)
        finally:
            TOOLKIT.reset(token)

    def changes(self) -> dict[str, str]:
        """Return tau2's hash of each record that is not as at first, by table and key.

        Two databases have the same hash exactly when they have the same changes.
        """
        hashed = module("utils").get_pydantic_hash
        return {
            f"{name} {key}": now
            for name, table in self._tables.items()
            for key, record in sorted(table.own.items())
            for now in [hashed(record)]
            if key not in table.first or hashed(table.first[key]) != now
        }

    def customer(self) -> str | None:
        """Return the first customer whose records the calls so far have looked up."""
        records = (record for table in self._tables.values() for record in table.own.values())
        return next(filter(None, (getattr(record, "user_id", None) for record in records)), None)


def _error(problem: object) -> ToolResult:
    return ToolResult(f"Error: {problem}", is_error=True)
