"""The real keys, which only the recorder may use, and the variables that a cohort passes on."""

import os
from collections.abc import Iterator

from fairpair.agents.environment import URL_VARIABLES
from fairpair.spec.cohort import Cohort
from fairpair.spec.load import place
from fairpair.spec.mcp_config import all_servers, key_variables, texts_of
from fairpair.spec.models import ModelSpec
from fairpair.system import masking, network, variables
from fairpair.system.errors import BadInput

Keys = tuple[str, ...]

# What fairpair sets for each episode, by the table whose `env` may refer to it.
_SET_LATER = {
    "world": ("FAIRPAIR_CASE", "FAIRPAIR_EPISODE", "FAIRPAIR_EPISODE_DIR"),
    "modes": (
        *("FAIRPAIR_INSTRUCTION", "FAIRPAIR_MESSAGES", "FAIRPAIR_MODEL", "FAIRPAIR_ANSWER_FILE"),
        *URL_VARIABLES,
    ),
}
# Shorter keys may be words, which a world's results must keep.
_UNMISTAKABLE = 12


def models_of(cohort: Cohort) -> Iterator[tuple[Keys, ModelSpec]]:
    """Yield each model that a run calls, with the table that it is written in."""
    for name in cohort.compared_modes:
        if model := cohort.model_for(name):
            yield ("modes", name, "model") if cohort.modes[name].model else ("model",), model
    if cohort.compared_modes:
        yield from ((("providers", name), spec) for name, spec in cohort.providers.items())
    if cohort.compared_modes and cohort.user and cohort.user_model:
        yield ("user", "model") if cohort.user.model else ("model",), cohort.user_model
    if cohort.grader:
        yield cohort.grader_table, cohort.grader


def key_of(variable: str | None) -> str | None:
    """Return the key in an environment variable, or None if it is unset or blank."""
    return os.environ.get(variable or "", "").strip() or None


def agents_withheld(cohort: Cohort) -> set[str]:
    """Return the cohort's key variables that no agent inherits: the models', and the world's."""
    servers = map(key_variables, all_servers(cohort.world, cohort.folder).values())
    return cohort.key_variables.union(filter(None, [cohort.world.api_key_env]), *servers)


def provider_keys(cohort: Cohort) -> tuple[str, ...]:
    """Return the providers' keys in our environment, which no tool result may hand an agent."""
    keys = variables.provider_keys(os.environ, cohort.key_variables).values()
    return tuple(key for key in masking.Secrets(keys).distinct if len(key) >= _UNMISTAKABLE)


def read_variables(cohort: Cohort) -> None:
    """Have the cohort's secrets masked from now on. Raises BadInput if a `${NAME}` is not set."""
    masking.declare({}, agents_withheld(cohort))
    for keys, env in _env_tables(cohort):
        for name, text in env.items():
            for wanted in variables.REFERENCE.findall(text):
                if wanted not in os.environ and not _is_set_later(cohort, keys[0], wanted):
                    raise BadInput(
                        f"{place(cohort, *keys, 'env', name)}: the variable {wanted} is not set. "
                        f"Export it, or take ${{{wanted}}} out."
                    )
        masking.declare(variables.expanded(env, os.environ))
    for server in all_servers(cohort.world, cohort.folder).values():
        for name, text in texts_of(server):
            masking.declare(variables.expanded({name: text}, os.environ))
    for mode, service in ((n, mode.service) for n, mode in cohort.modes.items() if mode.service):
        _read_service_headers(cohort, ("modes", mode, "service", "headers"), service.headers)
    for _, model in models_of(cohort):
        masking.declare({f"X_{name}": text for name, text in headers_of(model).items()})


def headers_of(model: ModelSpec) -> dict[str, str]:
    """Return a model's own headers, with each `${NAME}` filled in."""
    filled = variables.expanded(model.headers, os.environ)
    return {name: text.strip() for name, text in filled.items()}


def check_headers(cohort: Cohort) -> None:
    """Refuse a model's header that names an unset variable, or that HTTP cannot carry."""
    for keys, model in models_of(cohort):
        if (model.base_url or "").startswith("https"):
            network.certificates()  # It refuses a file that cannot be read.
        for name, text in headers_of(model).items():
            at = place(cohort, *keys, "headers", name)
            for wanted in variables.REFERENCE.findall(model.headers[name]):
                if not key_of(wanted):
                    raise BadInput(
                        f"{at}: the variable {wanted} is not set. Export it, or drop the header."
                    )
            if not text.isprintable():
                raise BadInput(f"{at}: a header's value must be one line of printable text.")


def _read_service_headers(cohort: Cohort, keys: Keys, headers: dict[str, str]) -> None:
    for name, text in variables.expanded(headers, os.environ).items():
        if unset := variables.REFERENCE.search(text):
            problem = f"the variable {unset[1]} is not set. Export it, or drop the header."
        elif not (text.strip().isprintable() and text.isascii()):
            problem = "a header's value must be one line of ASCII text."
        else:
            masking.declare({f"X_{name}": text.strip()})
            continue
        raise BadInput(f"{place(cohort, *keys, name)}: {problem}")


def _is_set_later(cohort: Cohort, table: str, variable: str) -> bool:
    if table == "modes" and variable.startswith("FAIRPAIR_MCP_URL_"):
        return True
    shared = table == "modes" and cohort.world.kind == "functions"
    return variable in _SET_LATER.get(table, ()) or (shared and variable in _SET_LATER["world"])


def _env_tables(cohort: Cohort) -> Iterator[tuple[Keys, dict[str, str]]]:
    yield ("stack",), cohort.stack.env
    yield ("world",), cohort.world.env
    yield from ((("modes", name), mode.env) for name, mode in cohort.modes.items())
