"""Mistakes in a mode's `service`, found before anything starts."""

from importlib.util import find_spec

from fairpair.agents.services import LIBRARIES
from fairpair.spec.cohort import Cohort
from fairpair.spec.load import place
from fairpair.system import templates
from fairpair.system.errors import BadInput


def check_services(cohort: Cohort) -> None:
    """Refuse a service that cannot work as the cohort describes it."""
    for name, mode in cohort.modes.items():
        if not (spec := mode.service):
            continue
        problem = None
        if spec.protocol in LIBRARIES and not find_spec(LIBRARIES[spec.protocol]):
            problem = f"{spec.protocol} needs an extra: pip install 'fairpair[services]'."
        elif mode.is_external and cohort.runner.dask:
            problem = "a Dask worker starts services of its own, so give this mode a command."
        elif mode.is_external and cohort.is_sandboxed(name):
            problem = "the sandbox needs a command to run. Give one, or set sandbox = false here."
        elif mode.is_external and "port" in templates.names_in(spec.url) and not cohort.stack.up:
            problem = "nothing starts this service on {{port}}. Write its port, or give a command."
        if problem:
            raise BadInput(f"{place(cohort, 'modes', name, 'service')}: {problem}")
