"""A flow run's artifacts. The store is the record, so nothing here may fail a run."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterFlowRunId
from prefect.context import FlowRunContext

from fairpair.spec.manifest import digest_of

log = logging.getLogger(__name__)


@contextmanager
def best_effort(warned: set[str] | None = None) -> Iterator[None]:
    """Turn a failure to tell Prefect something into a warning, unless it is among `warned`."""
    warned = set() if warned is None else warned
    try:
        yield
    except Exception as error:
        if str(error) not in warned:
            log.warning("Prefect's view of the run is incomplete: %s", error)
        warned.add(str(error))


class Artifacts:
    """Keeps one artifact of each name in the current flow run, however often that is retried."""

    def __init__(self, cohort: str) -> None:
        context = FlowRunContext.get()
        self._flow_run = context.flow_run if context else None
        slug = re.sub(r"[^a-z0-9]+", "-", cohort.lower()).strip("-")
        # Keys are the same in every run of a cohort, so that the UI shows their history.
        self._prefix = slug if slug and cohort.isascii() else digest_of(cohort)
        self._ids: dict[str | None, UUID] | None = None
        self._warned: set[str] = set()

    def put(self, name: str, description: str, data: str | float) -> UUID | None:
        """Show Markdown or a percentage as `COHORT-NAME`. None if the server did not take it."""
        key, kind = f"{self._prefix}-{name}", "markdown" if isinstance(data, str) else "progress"
        with best_effort(self._warned), get_client(sync_client=True) as client:
            if self._ids is None:
                self._ids = self._of_earlier_tries(client)
            if known := self._ids.get(key):
                client.update_artifact(known, ArtifactUpdate(data=data, description=description))
                return known
            run = self._flow_run and self._flow_run.id
            new = ArtifactCreate(
                key=key, type=kind, description=description, data=data, flow_run_id=run
            )
            return self._ids.setdefault(key, client.create_artifact(new).id)
        return None

    def _of_earlier_tries(self, client: SyncPrefectClient) -> dict[str | None, UUID]:
        if not self._flow_run or self._flow_run.run_count <= 1:
            return {}
        ours = ArtifactFilter(flow_run_id=ArtifactFilterFlowRunId(any_=[self._flow_run.id]))
        return {found.key: found.id for found in client.read_artifacts(artifact_filter=ours)}
