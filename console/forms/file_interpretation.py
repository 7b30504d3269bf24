"""The fields of the upload page that say how a file is read: its encoding, its columns' roles and its class names."""

from typing import Any

from django import forms

from corpus.io.text_files import COMMON_ENCODINGS
from corpus.readers.preview import DatasetPreview
from corpus.readers.record_fields import MAX_NAME_LENGTH, RECORD_ROLES

# Django accepts 1,000 fields in a request.
MAX_COLUMN_FIELDS = 200
MAX_CLASS_FIELDS = 200
ROLE_CHOICES = [("", "No role"), *((role, role) for role in RECORD_ROLES)]
FORM_ATTRIBUTE = {"form": "load-form"}  # The fields are outside the element of the form that submits them.


def get_class_field_name(value: str) -> str:
    """Names derive from values, so that an outdated page cannot rename another value."""
    return f"class_{value.encode().hex()}"


class FileInterpretationForm(forms.Form):
    """The initial values are the current interpretation. Only a change is written to the meta file."""

    def __init__(self, data: Any, preview: DatasetPreview, encoding_samples: dict[str, str]) -> None:
        super().__init__(data)
        self.preview = preview
        if encoding_samples:
            choices = [
                (name, f"{sample} ({COMMON_ENCODINGS.get(name, 'as stated')}, {name})")
                for name, sample in encoding_samples.items()
            ]
            self.fields["encoding"] = forms.ChoiceField(
                label="Which line reads correctly?",
                choices=choices,
                required=False,
                initial=preview.stated_meta.encoding,
                widget=forms.RadioSelect(FORM_ATTRIBUTE),
            )
        if preview.has_header is not None:
            self.fields["first_row"] = forms.ChoiceField(
                label="The first row is",
                choices=[("header", "A header"), ("data", "Data")],
                required=False,
                initial="header" if preview.has_header else "data",
                widget=forms.Select(FORM_ATTRIBUTE),
            )
        self.column_fields = []
        for number, column in enumerate(preview.file_columns[:MAX_COLUMN_FIELDS], 1):
            widget = forms.Select({**FORM_ATTRIBUTE, "aria-label": f"Role of column {number}"})
            field = forms.ChoiceField(choices=ROLE_CHOICES, required=False, initial=column.role, widget=widget)
            self.fields[f"column_{number}"] = field
            self.column_fields.append((column, self[f"column_{number}"]))
        self.class_fields = []
        for entry in preview.class_values[:MAX_CLASS_FIELDS]:
            attributes = {**FORM_ATTRIBUTE, "aria-label": f"Class of {entry.value}", "placeholder": "No label"}
            name = get_class_field_name(entry.value)
            self.fields[name] = forms.CharField(
                required=False,
                max_length=MAX_NAME_LENGTH,
                initial=entry.value if entry.name is None else entry.name,
                widget=forms.TextInput(attributes),
            )
            self.class_fields.append((entry, self[name]))

    def clean(self) -> None:
        roles = [field.data for _, field in self.column_fields if self._is_changed(field.name) and field.data]
        if len(set(roles)) < len(roles):
            raise forms.ValidationError("Two columns have the same role.", code="duplicate_role")

    def get_meta_changes(self) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        if self._is_changed("encoding"):
            changes["encoding"] = self.cleaned_data["encoding"] or None
        if any(self._is_changed(field.name) for _, field in self.column_fields):
            changes["columns"] = self._get_columns()
        is_header_unconfirmed = self.preview.error is not None and "ambiguous_header_row" in self.preview.error.codes
        if self.cleaned_data.get("first_row") and (
            self._is_changed("first_row") or "columns" in changes or is_header_unconfirmed
        ):
            changes["header"] = self.cleaned_data["first_row"] == "header"
        if any(self._is_changed(field.name) for _, field in self.class_fields):
            names = {
                entry.value: self.cleaned_data[field.name]
                for entry, field in self.class_fields
                if field.name in self.data
            }
            unchanged_values = {value for value, name in names.items() if name == value}
            class_map = self.preview.stated_meta.class_map | names
            changes["class_map"] = {value: name for value, name in class_map.items() if value not in unchanged_values}
        return changes

    def _is_changed(self, name: str) -> bool:
        return name in self.data and name in self.changed_data

    def _get_columns(self) -> dict[str, str]:
        """A role that was chosen for another column moves there."""
        columns = dict.fromkeys(
            [*self.preview.stated_meta.columns, *(column.role for column, _ in self.column_fields)], ""
        )
        numbered_fields = list(enumerate((field for _, field in self.column_fields), 1))
        for number, field in sorted(numbered_fields, key=lambda entry: self._is_changed(entry[1].name)):
            columns[self.cleaned_data[field.name]] = str(number)
        columns.pop("", None)
        return columns
