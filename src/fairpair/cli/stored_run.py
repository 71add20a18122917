"""Opens the stored run that a command names."""

from fairpair.store.run_folder import RunFolder
from fairpair.system.errors import StoreRefused


def stored_run(location: str) -> RunFolder:
    """Open a run. Only if its bucket refuses us is Prefect, which is slow, asked for the keys."""
    try:
        return RunFolder.existing(location)
    except StoreRefused:
        from fairpair.tasks.blocks import fill_store_keys

        fill_store_keys(location)
        return RunFolder.existing(location)
