"""Assertions on structured validation errors."""

from contextlib import contextmanager

import pytest

from corpus.exceptions import BadInput


@contextmanager
def assert_bad_input(code, *, number=None, **params):
    """The block raises `BadInput` with an error that has `code`, the line or row `number`, and these `params`."""
    with pytest.raises(BadInput) as caught:
        yield caught
    assert any(
        error.code == code
        and (number is None or (error.location and error.location.number == number))
        and all(error.params.get(name) == value for name, value in params.items())
        for error in caught.value.errors
    ), caught.value.errors
