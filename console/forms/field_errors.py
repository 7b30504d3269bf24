"""Attach pydantic's errors to the nodes of a generated form."""

from pydantic import ValidationError

from console.forms.error_messages import get_field_message
from console.forms.schema_form import FormData, FormNode
from corpus.io.validation import convert_validation_error
from verbalizers.registry import find_verbalizer_class

FIELD_ERRORS_MESSAGE = "Some fields need another look. They are marked in red."


def add_field_errors(nodes: list[FormNode], validation_error: ValidationError, prefix: str = "") -> list[str]:
    """Attach each error to its field or the nearest ancestor, and return the messages to show above the form."""
    node_by_path = {node.path: node for root in nodes for node in root.iter_nodes() if node.path}
    form_messages = []
    for error in convert_validation_error(validation_error):
        path = prefix + ".".join(map(str, error.location.keys if error.location else ()))
        while path and path not in node_by_path:
            path = path.rpartition(".")[0]
        if path:
            node_by_path[path].error = get_field_message(error)
        else:
            form_messages.append(get_field_message(error))
    return form_messages or [FIELD_ERRORS_MESSAGE]


def add_option_errors(nodes: list[FormNode], condition: FormData, prefix: str = "") -> list[str]:
    """Like `add_field_errors`, for a condition's options, which only its method can validate."""
    try:
        if method_class := find_verbalizer_class(condition.get("method", "")):
            method_class.model_validate(condition.get("options", {}))
    except ValidationError as error:
        return add_field_errors(nodes, error, f"{prefix}options.")
    return []
