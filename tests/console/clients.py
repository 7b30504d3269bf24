"""Signed-in users, in pages and in the API."""

from html.parser import HTMLParser

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from console.accounts import add_user, create_token
from jobs.leases import run_next_unit


def run_jobs():
    while run_next_unit():
        pass


def build_upload(name, content):
    return SimpleUploadedFile(name, content if isinstance(content, bytes) else content.encode())


class FormFieldParser(HTMLParser):
    """What a browser would send for the fields of a page, untouched."""

    def __init__(self, html):
        super().__init__()
        self.values, self.name, self.in_textarea = {}, None, False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attribute_values = dict(attributes)
        if (
            tag == "input"
            and attribute_values.get("type") != "file"
            and (attribute_values.get("type") not in ("checkbox", "radio") or "checked" in attribute_values)
        ):
            self.values[attribute_values["name"]] = attribute_values.get(
                "value", "on" if "checked" in attribute_values else ""
            )
        elif tag in ("select", "textarea"):
            self.name, self.in_textarea = attribute_values["name"], tag == "textarea"
        elif tag == "option" and ("selected" in attribute_values or self.name not in self.values):
            self.values[self.name] = attribute_values["value"]

    def handle_data(self, data):
        if self.in_textarea:
            self.values[self.name], self.in_textarea = data.removeprefix("\n").replace("\n", "\r\n"), False


class SignedInClient(Client):
    def __init__(self, name, admin=False):
        super().__init__()
        self.user = add_user(name, admin=admin)
        self.force_login(self.user)
        self.api_client = Client(headers={"Authorization": f"Bearer {create_token(self.user)}"})

    def press_button(self, url, data=None, referer="/"):
        """Send a form of the page `referer`, wait for any job, and return the page that this ends at."""
        response = self.post(url, data or {}, headers={"Referer": referer})
        run_jobs()
        return self.get(response.url, follow=True) if response.status_code == 302 else response

    def submit_form(self, page, **changes):
        """Send a page's form back with some changes."""
        return self.press_button(page.request["PATH_INFO"], FormFieldParser(page.text).values | changes)

    def call_api(self, method, path, body=None, content_type="application/json"):
        """A call with their token. For one that starts a job, the reply is that job once it has ended."""
        options = {} if method == "get" or content_type is None else {"content_type": content_type}
        response = getattr(self.api_client, method)(f"/api/v1/{path}", body, **options)
        if response.status_code != 202:
            return response
        run_jobs()
        return self.api_client.get(response["Location"])
