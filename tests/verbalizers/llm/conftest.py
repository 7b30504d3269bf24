import pytest

from tests.verbalizers.chat_server import run_chat_server
from verbalizers.llm import client


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("TELLWHY_HOME", str(tmp_path / "home"))
    for name in ["OPENAI_API_KEY", "OPENAI_BASE_URL", "TELLWHY_LLM_KEYS"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 0.001)
    with run_chat_server() as chat_server:
        yield chat_server
