import logging
import re
from html.parser import HTMLParser

import pytest
from django.http import HttpResponse, HttpResponseRedirect
from django.test import Client

from annotation.models import Answer
from annotation.services import annotators
from tellwhy.server import security
from tests import studies
from verbalizers.importers.readers import read_explanations
from verbalizers.services.imports import import_explanations

MARKUP = """"'></textarea></title><x-run onx=1>"""


class FakeClock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def middleware():
    def view(request):
        return HttpResponseRedirect("/") if request.POST.get("password") == "right" else HttpResponse()

    return security.RateLimitMiddleware(view, FakeClock())


@pytest.fixture
def attempt_login(middleware, rf):
    def attempt_login(name="ada", address="192.0.2.1", password="wrong"):
        return middleware(
            rf.post("/sign-in", {"username": name, "password": password}, REMOTE_ADDR=address)
        ).status_code

    return attempt_login


def test_login_limit_applies_per_address_and_expires(attempt_login, middleware):
    assert [attempt_login() for _ in range(10)] == [200] * 10
    assert [attempt_login(password="right"), attempt_login(" ａda "), attempt_login(address="::ffff:192.0.2.1")] == [
        429
    ] * 3
    assert (attempt_login(address="192.0.2.2", password="right"), attempt_login("bo", password="right")) == (302, 302)

    middleware.clock.now += security.WINDOW_SECONDS
    assert attempt_login(password="right") == 302


def test_login_limit_applies_across_names_and_addresses(attempt_login):
    assert [attempt_login(f"user{n}", f"2001:db8::{n + 1:x}") for n in range(101)] == [200] * 100 + [429]
    assert [attempt_login(address=f"192.0.2.{n}") for n in range(101)] == [200] * 100 + [429]


def test_successful_logins_are_not_counted(attempt_login):
    assert {attempt_login(password="right") for _ in range(300)} == {302}


@pytest.mark.django_db
def test_join_limit_admits_300_clients_but_not_a_flood(client):
    code = studies.create_open_study(annotators_per_item=75).code
    clients = [studies.AnnotatorClient(code, client) for _ in range(300)]
    assert {annotator.joined.status_code for annotator in clients} == {201}

    flood = [client.post("/api/join/guess") for _ in range(security.MAX_JOINS_PER_ADDRESS - 299)]
    assert [response.status_code for response in flood[-2:]] == [404, 429]
    assert "Too many" in flood[-1].json()["detail"] and int(flood[-1]["Retry-After"]) > 0
    assert clients[0].submit_answer().status_code == 200


@pytest.mark.django_db
def test_server_error_log_redacts_secrets(monkeypatch, caplog):
    code = studies.create_open_study().code
    monkeypatch.setattr("annotation.views.render_markdown", lambda text: {}[code])
    (formatter,) = {
        handler.formatter
        for handler in logging.root.handlers
        if isinstance(handler.formatter, security.RedactingFormatter)
    }

    response = Client(raise_request_exception=False).get(f"/join/{code}")

    log = "\n".join(map(formatter.format, caplog.records))
    assert "/join/[secret]" in log and "KeyError" in log and code not in log
    assert (response.status_code, response["Referrer-Policy"]) == (500, "same-origin")
    assert "went wrong on our side" in response.text and "KeyError" not in response.text


class UnsafeMarkupParser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.links, self.unsafe_tags = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        targets = [value or "" for name, value in attributes if name in ("href", "src")]
        self.links |= {target.partition("#")[0] for target in targets}
        handlers = [name for name, _ in attributes if name.startswith("on")]
        if tag == "x-run" or handlers or any("javascript:" in target for target in targets):
            self.unsafe_tags.append(self.get_starttag_text())


@pytest.mark.django_db(transaction=True)
def test_user_markup_is_escaped_on_every_page(admin_client):
    rows = [
        row
        | {"id": f"{MARKUP}{row['id']}", "tokens": [*row["tokens"][:-1], MARKUP], f"key{MARKUP}": row["genre"] + MARKUP}
        for row in studies.make_records(classes=(f"cat{MARKUP}", f"dog{MARKUP}"))
    ]
    dataset = studies.load_test_dataset(rows, f"pets{MARKUP}")
    explanations = [{"item": row["id"], "condition": f"own{MARKUP}", "explanation": MARKUP} for row in rows]
    import_explanations(dataset, read_explanations(explanations))
    text = f"{MARKUP} [link](javascript:alert(1))"
    questions = {when: [{"name": when, "text": text}] for when in ("before", "during", "after")}
    study = studies.create_open_study(
        [{"name": f"heat{MARKUP}", "method": "heatmap"}, f"own{MARKUP}", "template", "bars"],
        {"name": dataset.name},
        **{"name": f"study{MARKUP}", "title": MARKUP, "consent": text, "instructions": text, "guess": text},
        questions=questions,
    )
    annotators.create_invitations(study, [MARKUP])
    for _ in range(4):
        annotator = studies.AnnotatorClient(study.code)
        while (step := annotator.step)["kind"] != "done":
            assert UnsafeMarkupParser(step["html"]).unsafe_tags == []
            assert (
                annotator.submit_answer(
                    **{question["name"]: text for question in step["questions"] if not question["choices"]}
                ).status_code
                == 200
            )
    annotators.exclude_annotator(study.annotators.first(), MARKUP)
    assert Answer.objects.filter(values__during=text).exists()

    pending_urls, url_shapes, pages_with_markup = ["/", study.join_path], set(), 0
    for url in pending_urls:
        if (url_shape := re.sub(r"\d+|(?<==)[^&]*", "", url)) in url_shapes or re.search(
            r"^/static|\.(xlsx|zip|pdf|png|tex)", url
        ):
            continue
        url_shapes.add(url_shape)
        response = admin_client.get(url, follow=True)
        assert "default-src" in response["Content-Security-Policy"] and "unsafe-eval" not in str(response.headers)
        if re.search("html|svg", response["Content-Type"]):
            page = UnsafeMarkupParser(content := response.getvalue().decode())
            assert page.unsafe_tags == [], url
            pages_with_markup += "x-run" in content
            base_path = url.partition("?")[0]
            pending_urls += sorted(
                base_path + link if link[0] == "?" else link for link in page.links if link[:1] in ("/", "?")
            )

    assert pages_with_markup >= 15, url_shapes
