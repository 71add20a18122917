"""What `fairpair up` was asked for, checked before anything starts."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from fairpair.deployments.database import chosen
from fairpair.spec.load import load_cohort
from fairpair.store import open_folder
from fairpair.system.errors import BadInput

OFF = "off"


@dataclass(frozen=True)
class Options:
    """The arguments of `fairpair up`."""

    data: Path
    port: int
    cohort: Path | None = None
    schedule: str | None = None
    timezone: str | None = None
    webhook: str | None = field(default=None, repr=False)  # Such URLs often hold a key.
    store: str | None = None
    explain_tokens: int | None = None
    database: str | None = field(default=None, repr=False)

    @property
    def url(self) -> str:
        """The address of Prefect's UI."""
        return f"http://127.0.0.1:{self.port}"

    def checked(self) -> Self:
        """Return these options with absolute paths. What would fail at night raises BadInput."""
        if self.webhook:
            check_webhook(self.webhook)
        if self.cohort:
            _check_cohort(self.cohort)
        return replace(
            self,
            data=self.data.expanduser().resolve(),
            cohort=self.cohort and self.cohort.absolute(),
            store=self.store and open_folder(self.store).url,
            database=chosen(self.database),
        )


def check_webhook(url: str) -> None:
    """Refuse anything but a whole HTTP URL or "off"."""
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        whole = False
    if not whole and url != OFF:
        raise BadInput(f'The webhook is a whole URL, such as https://example.com/hook, or "{OFF}".')


def _check_cohort(path: Path) -> None:
    cohort = load_cohort(path)

    from fairpair.episode.prepare.keys import models_of
    from fairpair.runs import preflight

    preflight.check_programs(cohort)
    # A block can be made only once the server is up.
    if not any(model.api_key_block for _, model in models_of(cohort)):
        preflight.check_keys(cohort)
