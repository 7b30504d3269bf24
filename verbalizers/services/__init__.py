"""The operations that pages, API calls, commands and job handlers perform on stored explanations.

Other apps mostly need explanation sets, so those functions are exported here.
"""

from verbalizers.services.sets import (
    build_work_units,
    compute_explanations,
    estimate_cost,
    find_missing_ids,
    get_or_create_set,
    get_set_verbalizer,
    list_instance_ids,
    load_explanations,
    load_instances,
    save_explanations,
    split_into_batches,
)

__all__ = [
    "build_work_units",
    "compute_explanations",
    "estimate_cost",
    "find_missing_ids",
    "get_or_create_set",
    "get_set_verbalizer",
    "list_instance_ids",
    "load_explanations",
    "load_instances",
    "save_explanations",
    "split_into_batches",
]
