"""Which method options a user may choose. Only admins may name an endpoint, a model or a path on the server."""

from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from django.contrib.auth.models import User
from pydantic_core import to_jsonable_python

from corpus.exceptions import BadInput
from corpus.models import Dataset
from verbalizers.base import Verbalizer
from verbalizers.registry import create_verbalizer, find_verbalizer_class
from verbalizers.services.sets import get_imported_sets


def list_imported_set_names(dataset: Dataset) -> list[str]:
    return list(get_imported_sets(dataset))


def get_union_members(annotation: Any) -> list[Any]:
    """The types that a field's `annotation` allows, without None and without `Annotated` wrappers."""
    if get_origin(annotation) is Annotated:
        return get_union_members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [member for argument in get_args(annotation) for member in get_union_members(argument)]
    return [] if annotation is NoneType else [annotation]


def _get_free_text_defaults(verbalizer_class: type[Verbalizer]) -> dict[str, Any]:
    """The defaults of the options that could hold a URL or a path: all but numbers, booleans and literals."""
    defaults = {}
    for name, field in verbalizer_class.model_fields.items():
        members = get_union_members(field.annotation)
        if not all(member in (int, float, bool) or get_origin(member) is Literal for member in members):
            defaults[name] = field.get_default(call_default_factory=True)
    return defaults


def get_last_used_options(dataset: Dataset, method: str) -> dict[str, Any]:
    """The non-default options of the dataset's latest set of `method`, if that method sends requests."""
    verbalizer_class = find_verbalizer_class(method)
    latest_set = dataset.explanation_sets.filter(method=method).order_by("pk").last()
    if verbalizer_class is None or latest_set is None or verbalizer_class.self_contained():
        return {}
    fields = verbalizer_class.model_fields
    return {name: value for name, value in latest_set.options.items() if value != fields[name].default}


def check_method_permission(user: User, dataset: Dataset, method: str, options: Mapping[str, Any]) -> None:
    """A user who is not an admin may use only the endpoints, models and paths of the dataset's existing sets."""
    if method in get_imported_sets(dataset):
        return
    # Compare the validated options, so that an alternative spelling of a name cannot bypass the check.
    verbalizer = create_verbalizer(method, options)
    if user.is_staff:
        return
    defaults = _get_free_text_defaults(type(verbalizer))
    requested = verbalizer.model_dump(mode="json", include=set(defaults))
    if verbalizer.self_contained() and requested == to_jsonable_python(defaults, serialize_unknown=True):
        return
    approved_options = dataset.explanation_sets.filter(method=verbalizer.name).values_list("options", flat=True)
    if not any(requested.items() <= approved.items() for approved in approved_options):
        raise BadInput(
            f"Only an admin may choose an endpoint, a model or a file for {verbalizer.name}. "
            f"Once an admin has added it to the explanations of {dataset.name!r}, you can use it with the same ones.",
            code="method_not_permitted",
            method=verbalizer.name,
            dataset=dataset.name,
        )
