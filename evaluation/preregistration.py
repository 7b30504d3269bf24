"""Render a study's plan as a Markdown document, for a registry or a supplement. Importing this module loads pandas."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from annotation.config import StudyConfig
from annotation.config_sections.hypotheses import list_collected_measures, resolve_hypotheses
from annotation.design.size_estimation import estimate_study_size
from annotation.models import Study
from corpus.exceptions import BadInput
from corpus.pluralization import format_count
from evaluation.planning import build_study_design, load_study_pilot
from evaluation.power.problem import PowerProblem
from evaluation.report.formatting import format_list
from evaluation.report.hypothesis_findings import EXPLORATORY_NOTE, HYPOTHESIS_TEST_DESCRIPTION, describe_hypothesis
from evaluation.report.methods_section import ESTIMATION_DESCRIPTION
from evaluation.report.tables import describe_measure

# An underscore within a word is literal in CommonMark.
MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>&#|~]|(?<![^\W_])_|_(?![^\W_])")


def render_preregistration(study: Study, study_yaml: str) -> str:
    """`study_yaml` is the study file as it may be published."""
    config = study.config
    sentences_by_heading = {
        "Status": _describe_status(study),
        "Hypotheses": _describe_hypotheses(config),
        "Design": _describe_design(study),
        "Sample size": _describe_sample_size(study),
        "Exclusion rules": _describe_exclusion_rules(config),
        "Analysis": _describe_analysis(config),
    }
    blocks = [f"# Preregistration of {_escape_markdown(study.name)}"]
    for heading, sentences in sentences_by_heading.items():
        blocks += [f"## {heading}", _render_list(sentences)]
    blocks += ["## Study file", textwrap.indent(study_yaml, "    ")]
    return "\n\n".join(blocks)


def _escape_markdown(text: str) -> str:
    return MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def _render_list(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {_escape_markdown(sentence)}" for sentence in sentences)


def _describe_status(study: Study) -> Iterator[str]:
    if study.simulated:
        yield "This is a rehearsal with simulated annotators, whose answers say nothing about people."
    if study.digest:
        yield f"The study is frozen. The SHA-256 digest of all that annotators are sent is {study.digest}."
    else:
        yield "The study is a draft, so it can still change. A pilot freezes it, and gives this document its digest."
    yield f"It opened on {study.opened:%Y-%m-%d at %H:%M} UTC." if study.opened else "It has not opened yet."


def _describe_hypotheses(config: StudyConfig) -> Iterator[str]:
    measures = list_collected_measures(config)
    for number, hypothesis in enumerate(resolve_hypotheses(config), 1):
        yield f"H{number}: {describe_hypothesis(hypothesis, measures[hypothesis.measure], len(config.datasets) > 1)}"
    yield EXPLORATORY_NOTE if config.hypotheses else "The study states none, so every comparison is exploratory."


def _describe_design(study: Study) -> Iterator[str]:
    config = study.config
    yield f"The task is {config.task.name}, and the design is {config.design}."
    for dataset, shape in zip(config.datasets, study.get_dataset_shapes(), strict=True):
        conditions = format_list([condition.name for condition in dataset.conditions])
        yield f"It shows {format_count(shape.item_count, 'item')} from {dataset.name}, under {conditions}."
    yield f"Items, conditions and orders are assigned at random, with the seed {config.seed}."


def _describe_sample_size(study: Study) -> Iterator[str]:
    size = estimate_study_size(study)
    yield (
        f"The study has places for {format_count(size.annotators, 'annotator')}, with up to {size.most_trials:,} "
        f"trials each and {study.config.annotators_per_item} for each item in each condition. It ends when every place "
        "is finished."
    )
    try:
        problem = PowerProblem.from_options(build_study_design(study), study_pilot=load_study_pilot(study))
    except BadInput as error:
        yield f"Its power cannot be computed. {error}"
        return
    planned = problem.simulate_planned_design()
    if planned is None:
        yield "It is too large to simulate its power."
    elif planned.runs:
        yield f"In {planned.runs:,} simulated runs, the chance to detect {problem.goal} was {planned.power:.0%}."
        yield from problem.list_assumptions()[1:]
    else:
        yield "A condition has too few annotators for a test."


def _describe_exclusion_rules(config: StudyConfig) -> Iterator[str]:
    rules = config.exclude
    yield f"The answers of annotators who do not finish {'are left out' if rules.unfinished else 'count'}."
    if config.attention_checks:
        checks = format_count(config.attention_checks, "attention check")
        yield f"Each annotator gets {checks}, and is excluded for failing more than {rules.max_failed_checks}."
    if rules.min_median_seconds:
        yield f"Annotators with a median of less than {rules.min_median_seconds:g} seconds a trial are excluded."
    for limit, action in (
        (rules.max_copies, "copy text"),
        (rules.max_pastes, "paste text"),
        (rules.max_tab_departures, "leave the tab"),
    ):
        if limit is not None:
            yield f"Annotators who {action} more than {format_count(limit, 'time')} are excluded."
    if rules.screen_out:
        yield f"A session ends after {format_count(rules.screen_out_after, 'failed attention check')}."
    if names := [question.name for question in config.questions.before if question.eligible]:
        yield f"People take part only with an eligible answer to {format_list(names)}."
    if config.comprehension:
        yield "People take part only if they answer the comprehension questions correctly within two attempts."
    yield f"The place of an excluded annotator is {'offered again' if rules.replace else 'not refilled'}."
    yield "A pilot's answers do not count, nor those of people who withdraw or finish after losing their place."
    yield "The report lists any exclusion by hand, and gives the main results with and without the excluded answers."


def _describe_analysis(config: StudyConfig) -> Iterator[str]:
    measures = list_collected_measures(config)
    for name in dict.fromkeys([hypothesis.measure for hypothesis in config.hypotheses] or measures):
        yield describe_measure(measures[name])
    yield f"The report's method is fixed: “{ESTIMATION_DESCRIPTION}”"
    if config.hypotheses:
        yield HYPOTHESIS_TEST_DESCRIPTION
    yield f"The analysis is that of Tellwhy {version('tellwhy')}."
