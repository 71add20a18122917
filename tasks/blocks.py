"""Keys from Prefect's Secret blocks, for variables that the environment leaves unset."""

import os
from pathlib import Path
from typing import Any

from fairpair.episode.prepare.keys import key_of, models_of
from fairpair.spec.cohort import Cohort
from fairpair.spec.load import place
from fairpair.system import jsontext
from fairpair.system.errors import BadInput, FairpairError
from fairpair.system.telemetry import turn_off_telemetry

S3_BLOCK = "fairpair-s3"
_S3_KEYS = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}
_S3_MORE = {"AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL", "AWS_REGION", "AWS_DEFAULT_REGION"}


def fill_keys(cohort: Cohort, store: str | Path) -> None:
    """Set the unset variables of the cohort's keys and of the store's from their blocks."""
    fill_model_keys(cohort)
    fill_store_keys(store)


def fill_model_keys(cohort: Cohort) -> None:
    """Set each model's unset key variable from its `api_key_block`."""
    filled: dict[str, str] = {}
    for keys, model in models_of(cohort):
        block, variable = model.api_key_block, model.api_key_env
        if not block or not variable:
            continue
        at = place(cohort, *keys, "api_key_block")
        if filled.get(variable, block) != block:
            # One provider would be sent the other's key.
            raise BadInput(f"{at}: {filled[variable]} fills {variable} too. Use another variable.")
        if key_of(variable):
            continue
        if not _server():
            raise BadInput(
                f"{at}: {variable} is not set, and there is no Prefect server to read the block "
                f"from. Export {variable}, or set PREFECT_API_URL."
            )
        value = _secret(block)
        if not isinstance(value, str | int) or not str(value).strip():
            raise BadInput(
                f"{at}: {_server()} has no Secret block {block} that holds a key. "
                f"Make it, or export {variable}."
            )
        os.environ[variable], filled[variable] = str(value), block


def fill_store_keys(store: str | Path) -> None:
    """Set the AWS variables from their block. With none, S3's own search goes on."""
    if not str(store).lower().startswith("s3://"):
        return
    if key_of("AWS_ACCESS_KEY_ID") or key_of("AWS_PROFILE") or not _server():
        return
    if (value := _secret(S3_BLOCK)) is None:
        return
    found = jsontext.try_loads(value) if isinstance(value, str) else value
    if not (
        isinstance(found, dict)
        and _S3_KEYS <= found.keys() <= _S3_KEYS | _S3_MORE
        and all(isinstance(text, str) for text in found.values())
    ):
        raise BadInput(
            f"The Secret block {S3_BLOCK} must hold a JSON object of text with "
            f"{' and '.join(sorted(_S3_KEYS))}. It may add {', '.join(sorted(_S3_MORE))}."
        )
    os.environ.update(found)


def _server() -> str | None:
    turn_off_telemetry()
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


def _secret(name: str) -> Any:
    """None if there is no such block."""
    import httpx
    from prefect.client.orchestration import get_client
    from prefect.exceptions import ObjectNotFound

    try:
        with get_client(sync_client=True) as client:
            return client.read_block_document_by_name(name, "secret").data.get("value")
    except ObjectNotFound:
        return None
    except httpx.HTTPError as error:
        raise FairpairError(f"Cannot read the block {name} from {_server()}: {error}") from None
