"""The keys that a twin, a mode and the simulated user take from other tables of their cohort."""

from typing import Any

from fairpair.spec.models import same_provider
from fairpair.system import globs


def with_inherited_keys(data: Any) -> Any:
    """Fill a twin from its original, and each own model and budget from the cohort's."""
    if not isinstance(data, dict) or not isinstance(data.get("modes"), dict):
        return data
    modes = {name: _inherited(_copied(name, data["modes"]), data) for name in data["modes"]}
    user = {"user": _user_inherited(data["user"], data)} if "user" in data else {}
    return {**data, "modes": modes, **user}


def _copied(name: str, modes: dict[str, Any]) -> Any:
    """The mode's table, which for a twin is that of its original."""
    mode = modes[name]
    if not isinstance(mode, dict) or not isinstance(twin := mode.get("twin"), str):
        return mode
    earlier = list(modes)[: list(modes).index(name)]
    original = modes[twin] if twin in earlier else None
    if not isinstance(original, dict) or original.get("twin"):
        raise ValueError(f"modes.{name}.twin: name a mode that stands above it and is no twin")
    # A stored cohort holds the copied keys.
    if changed := [
        key for key, value in mode.items() if key != "twin" and original.get(key) != value
    ]:
        raise ValueError(
            f"modes.{name}.{changed[0]}: a twin is an exact copy, so take this key out"
        )
    return original | {"twin": twin}


def _user_inherited(user: Any, cohort: dict[str, Any]) -> Any:
    """`[user]`, whose model takes the keys of the provider that serves it, or of `[model]`."""
    own = user.get("model") if isinstance(user, dict) else None
    own = {"name": own} if isinstance(own, str) else own
    if not isinstance(own, dict) or (own.get("scripted") and not own.get("base_url")):
        return user
    shared, providers = cohort.get("model"), cohort.get("providers")
    for table in providers.values() if isinstance(providers, dict) else ():
        served = table.get("models") if isinstance(table, dict) else None
        if isinstance(served, list) and globs.matches(str(own.get("name")), list(map(str, served))):
            shared = {k: v for k, v in table.items() if k != "models"} | {"name": own.get("name")}
            break
    return _inherited({**user, "model": own}, {"model": shared})


def _inherited(mode: Any, cohort: dict[str, Any]) -> Any:
    if not isinstance(mode, dict):
        return mode
    for key in ("model", "budget"):
        own, shared = mode.get(key), cohort.get(key)
        if not (isinstance(own, dict) and isinstance(shared, dict)):
            continue
        if not same_provider(own, shared):
            continue  # Another provider must get neither this one's key nor its labels.
        if own.get("name", shared.get("name")) != shared.get("name"):
            shared = {k: v for k, v in shared.items() if k not in ("prices", "priced_as")}
        if "api_key_env" in own:
            shared = {k: v for k, v in shared.items() if k != "api_key_command"}
        if "api_key_command" in own:
            shared = {k: v for k, v in shared.items() if k not in ("api_key_env", "api_key_block")}
        mode = {**mode, key: {**shared, **own}}
    return mode
