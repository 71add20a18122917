"""Runs Great Expectations. The side process imports this, so it needs little of fairpair."""

import sys
from copy import deepcopy
from typing import TYPE_CHECKING, Any

from fairpair.system.side_process import call_aside

if TYPE_CHECKING:
    import pandas as pd

_Json = dict[str, Any]


def run_suites(
    table: "pd.DataFrame", suites: dict[str, _Json], parameters: _Json
) -> dict[str, _Json]:
    """Return each suite's result, which has an `error` if the suite could not run."""
    # Whoever imported it into this process may have registered expectations with it.
    if "great_expectations" in sys.modules:
        return _run_suites(table, suites, parameters)
    return call_aside(_run_suites, table, suites, parameters)


def _run_suites(
    table: "pd.DataFrame", suites: dict[str, _Json], parameters: _Json
) -> dict[str, _Json]:
    import great_expectations as gx
    from great_expectations.data_context.types import base

    context = gx.get_context(
        mode="ephemeral",
        project_config=base.DataContextConfig(
            store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            analytics_enabled=False,
            progress_bars=base.ProgressBarsConfig(globally=False),
        ),
    )
    asset = context.data_sources.add_pandas("fairpair").add_dataframe_asset("pairs")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
    results: dict[str, _Json] = {}
    for name, suite in suites.items():
        try:
            results[name] = batch.validate(
                gx.ExpectationSuite(name=name, expectations=deepcopy(suite["expectations"])),
                result_format={"result_format": "COMPLETE"},
                expectation_parameters=parameters,
            ).to_json_dict()
        except Exception as error:  # A suite that cannot run proves nothing, and costs no run.
            results[name] = {"success": False, "suite_name": name, "error": str(error)}
    return results
