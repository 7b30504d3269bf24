"""Find how many items a study's sample could have, for planning its size."""

from annotation.config import DatasetConfig
from annotation.design.item_pools import ItemPools
from annotation.design.item_selection import assign_roles, find_eligible_candidates
from annotation.design.limits import MAX_STIMULI, ItemLimit
from annotation.models import Item, Study
from corpus.models import Dataset


def find_item_limit(study: Study, dataset_config: DatasetConfig) -> ItemLimit:
    config, dataset = study.config, Dataset.get_by_name(dataset_config.name)
    sample = dataset_config.sample.model_copy(update={"size": None})
    other_items = study.shown_items.exclude(dataset=dataset)
    required_fields = config.get_required_fields(dataset_config)
    unsized_config = dataset_config.model_copy(update={"sample": sample})
    explanation_sets = [condition.explanations for condition in study.conditions.filter(dataset=dataset)]
    candidates, _ = find_eligible_candidates(
        dataset, unsized_config, config.seed, other_items, required_fields, explanation_sets
    )
    pools = ItemPools(dataset, unsized_config)
    roles = assign_roles(candidates, unsized_config, pools)
    trials = [
        trial
        for trial in pools.filter_candidates(candidates, Item.Role.TRIAL)
        if roles.get(trial.id) == Item.Role.TRIAL
    ]
    step = len({(trial.group, trial.label if sample.equal_labels else None) for trial in trials})
    treatment_count = sum(len(config.get_treatments(entry)) for entry in config.datasets)
    return ItemLimit(min(len(trials), MAX_STIMULI // treatment_count), step)
