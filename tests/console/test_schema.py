"""Schemathesis against the API, on a test server on loopback."""

import os

import pytest
import schemathesis
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema
from hypothesis import Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from annotation.services.enrollment import allocate_offline_slots
from corpus.models import Dataset
from tests.console.clients import SignedInClient
from tests.studies import create_open_study

EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", 2))  # For each operation, valid and invalid.


def test_openapi_schema_is_valid_and_complete(admin):
    schema = admin.call_api("get", "schema").json()
    validate_schema(schema)
    assert not GENERATOR_STATS
    operations = [call for path in schema["paths"].values() for call in path.values()]
    assert all(call["description"] for call in operations)


@pytest.mark.django_db(transaction=True)
def test_no_request_causes_server_error(live_server, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # No job is run, and no made-up name is looked up anywhere.
    admin, study = SignedInClient("boss", admin=True), create_open_study(["none", "template"])
    allocate_offline_slots(study, 1)
    ids = {
        "studies": study.pk,
        "datasets": Dataset.objects.get().pk,
        "jobs": study.job_id,
        "users": SignedInClient("other").user.pk,
    }
    headers = {"Authorization": admin.api_client.defaults["HTTP_AUTHORIZATION"]}
    schema = schemathesis.openapi.from_dict(admin.call_api("get", "schema").json())
    operations = [result.ok() for result in schema.get_all_operations() if "/v1/" in result.ok().path]
    statuses = set()

    def fuzz_operation(operation, mode):
        @settings(max_examples=EXAMPLE_COUNT, phases=[Phase.generate])
        @given(operation.as_strategy(mode))
        def send_case(case):
            if mode == GenerationMode.POSITIVE and "id" in (case.path_parameters or {}):
                case.path_parameters["id"] = ids[operation.path.split("/")[3]]  # Random ids get no further than 404.
            response = case.call_and_validate(base_url=live_server.url, headers=headers, checks=[not_a_server_error])
            statuses.add(response.status_code)

        send_case()

    for operation in sorted(operations, key=lambda operation: operation.method == "delete"):
        fuzz_operation(operation, GenerationMode.POSITIVE)
        if operation.body or operation.query:
            fuzz_operation(operation, GenerationMode.NEGATIVE)
    assert len(operations) > 40 and {200, 201, 202, 204, 400, 404} <= statuses and 401 not in statuses
