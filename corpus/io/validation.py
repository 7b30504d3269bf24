"""Validate data against a pydantic model, and convert pydantic's errors to `ErrorDetail`s."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from corpus.exceptions import BadInput, ErrorDetail, Location

# These replace pydantic's messages, which speak of Python types.
MESSAGES_BY_CODE = {
    "extra_forbidden": "there is no such setting",
    "missing": "this is missing",
    "model_type": "this must be a set of `name: value` lines",
}


def validate_model[Model: BaseModel](model: type[Model], data: Any, source: str) -> Model:
    """Return `data` as a `model`, or raise `BadInput` with all its errors. `source` names the data in locations."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise BadInput(*convert_validation_error(error, source)) from None


def convert_validation_error(error: ValidationError, source: str = "") -> list[ErrorDetail]:
    """Use pydantic's error type as the code, its `loc` as `Location.keys` and its `ctx` (the limits) as the params.

    A `BadInput` that a validator raises keeps its own code and params, and its keys are appended to `loc`.
    """
    details = []
    for entry in error.errors():
        params = dict(entry.get("ctx", {}))
        cause = params.pop("error", None)
        if isinstance(cause, BadInput):
            for detail in cause.errors:
                inner_keys = detail.location.keys if detail.location else ()
                location = Location(source, keys=(*entry["loc"], *inner_keys))
                details.append(replace(detail, message=_add_full_stop(detail.message), location=location))
        else:
            message = MESSAGES_BY_CODE.get(entry["type"], entry["msg"].removeprefix("Value error, "))
            location = Location(source, keys=entry["loc"])
            details.append(ErrorDetail(_add_full_stop(message), entry["type"], location, params))
    return details


def _add_full_stop(message: str) -> str:
    return message.removesuffix(".") + "."
