"""The automation that sends closed gates, regressions and other failed runs to a webhook.

For a server of your own: `python -m fairpair.deployments.webhook URL`.
"""

import sys
from contextlib import suppress

from prefect.blocks.webhook import Webhook
from prefect.client.orchestration import get_client
from prefect.events import AutomationCore, EventTrigger
from prefect.events.actions import CallWebhook
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings

from fairpair.deployments.options import OFF, check_webhook
from fairpair.system.errors import BadInput, FairpairError

NAME = "fairpair-webhook"
EVENTS = {"fairpair.gate-closed", "fairpair.regression", "fairpair.failed"}
_BODY = """{
  "event": {{ event.event | tojson }},
  "cohort": {{ event.resource.name | tojson }},
  "run": {{ event.payload.run | tojson }},
  "report": {{ event.payload.report | tojson }},
  "flow_run": {{ event.payload.flow_run | default(none) | tojson }},
  "scripted": {{ event.payload.scripted | tojson }},
  "text": {{ event.payload.text | tojson }}
}"""


def is_set() -> bool:
    """Whether the automation exists and is enabled."""
    with get_client(sync_client=True) as client:
        return any(found.enabled for found in client.read_automations_by_name(NAME))


def send_to(url: str) -> None:
    """Make, change or, with "off", remove the automation. Prefect keeps the URL encrypted."""
    with get_client(sync_client=True) as client:
        for earlier in client.read_automations_by_name(NAME):
            client.delete_automation(earlier.id)
        if url == OFF:
            with suppress(ValueError, ObjectNotFound):
                Webhook.delete(NAME)
            return
        # Whoever runs the server chose this URL, so it may be on their own network.
        fields = {"url": url, "headers": {"Content-Type": "application/json"}}
        block = Webhook.model_validate(fields | {"allow_private_urls": True})
        call = {"block_document_id": block.save(NAME, overwrite=True), "payload": _BODY}
        client.create_automation(
            AutomationCore(
                name=NAME,
                description="Posts fairpair's closed gates, regressions and failed runs.",
                trigger=EventTrigger(expect=EVENTS, for_each={"prefect.resource.id"}),
                actions=[CallWebhook.model_validate(call)],
            )
        )


def main(arguments: list[str]) -> int:
    """Set or remove the automation on the configured server, and return an exit code."""
    try:
        if len(arguments) != 1 or not get_current_settings().api.url:
            raise BadInput(f'Set PREFECT_API_URL, and give one URL or "{OFF}".')
        check_webhook(arguments[0])
        send_to(arguments[0])
    except FairpairError as error:
        print(f"fairpair: {error}", file=sys.stderr)
        return error.exit_code
    print(f"The automation {NAME} is {'removed' if arguments[0] == OFF else 'in place'}.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
