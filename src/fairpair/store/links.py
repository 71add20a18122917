"""Where a browser finds a stored page."""

import os
from urllib.parse import quote

from fairpair.store import open_folder
from fairpair.store.folder import Folder, Link

# A web server at the second serves the pages of the store at the first.
WEB_STORE, WEB_URL = "FAIRPAIR_WEB_STORE", "FAIRPAIR_WEB_URL"


def link_to(folder: Folder, name: str) -> Link:
    """Return a file's link: through the store's web server if it has one, or else its own."""
    served = _served_at(folder)
    return Link(f"{served}/{quote(name)}") if served else folder.link(name)


def href(folder: Folder, name: str) -> str:
    """Return what a page in `folder` writes to link to a file. It is relative if it can be."""
    return folder.link(name).url if folder.remote and not _served_at(folder) else quote(name)


def _served_at(folder: Folder) -> str | None:
    store, url = os.environ.get(WEB_STORE), os.environ.get(WEB_URL)
    if not store or not url:
        return None
    root = open_folder(store).url
    if not f"{folder.url}/".startswith(f"{root}/"):
        return None
    return url.rstrip("/") + quote(folder.url.removeprefix(root))
