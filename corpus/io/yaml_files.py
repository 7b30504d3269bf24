"""Parse YAML into lists, dicts, strings and None. Scalars such as `no` and `007` are left for a schema to convert."""

from pathlib import Path
from typing import Any

import yaml

from corpus.exceptions import BadInput, Location
from corpus.io.text_files import TextFile

MAX_YAML_LENGTH = 500_000  # In characters. PyYAML needs several seconds for each megabyte.
MAX_YAML_VALUES = 1_000_000  # After the expansion of aliases.


class _NodeConverter:
    """Converts the nodes of one document, and counts them against `MAX_YAML_VALUES`."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.value_count = 0

    def convert_node(self, node: yaml.Node) -> Any:
        self.value_count += 1
        if self.value_count > MAX_YAML_VALUES:
            raise BadInput(
                f"the document has more than the limit of {MAX_YAML_VALUES:,} values.",
                code="too_many_values",
                location=Location(self.source),
                limit=MAX_YAML_VALUES,
            )
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.convert_node(child) for child in node.value]
        return self._convert_mapping(node)

    def _convert_mapping(self, node: yaml.Node) -> dict[str, Any]:
        explicit: dict[str, Any] = {}
        merged: dict[str, Any] = {}  # From `<<` keys. Earlier mappings take precedence.
        for key, value in node.value:
            location = Location(self.source, "line", key.start_mark.line + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise BadInput(
                    "a key must be a string. Put text with brackets in quotes.", code="invalid_key", location=location
                )
            if key.value in explicit:
                raise BadInput(f"{key.value!r} is given twice.", code="duplicate_key", location=location, key=key.value)
            children = value.value if isinstance(value, yaml.SequenceNode) else [value]
            if key.tag.endswith(":merge") and all(isinstance(child, yaml.MappingNode) for child in children):
                for child in children:
                    merged = self.convert_node(child) | merged
            else:
                explicit[key.value] = self.convert_node(value)
        return merged | explicit


def read_yaml(path: Path | str) -> Any:
    with TextFile(Path(path)).open() as stream:
        return parse_yaml(stream.read(MAX_YAML_LENGTH + 1), Path(path).name)


def parse_yaml(text: str, source: str) -> Any:
    """Parse one document. `source` names it in error locations."""
    if len(text) > MAX_YAML_LENGTH:
        message = f"the document is longer than the limit of {MAX_YAML_LENGTH:,} characters."
        raise BadInput(message, code="yaml_too_long", location=Location(source), limit=MAX_YAML_LENGTH)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        return None if root is None else _NodeConverter(source).convert_node(root)
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else None
        if "\\t" in str(error.problem):
            hint = "Indent with spaces, not tabs."
        else:
            hint = "Check the indentation, and put text with ? or : in quotes."
        raise BadInput(
            f"this is not valid YAML ({error.problem}). {hint}",
            code="invalid_yaml",
            location=Location(source, "line", line_number),
        ) from None
    except yaml.YAMLError as error:
        reason = str(error).splitlines()[0]
        raise BadInput(f"this is not valid YAML ({reason}).", code="invalid_yaml", location=Location(source)) from None
    except RecursionError:
        raise BadInput(
            "the document is nested too deeply.", code="nested_too_deeply", location=Location(source)
        ) from None


def format_yaml(data: Any) -> str:
    """Serialize `data` with its keys in insertion order, and its innermost collections in flow style."""
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, default_flow_style=None)
