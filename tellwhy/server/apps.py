from django.apps import AppConfig
from django.db import transaction


class ServerConfig(AppConfig):
    name = "tellwhy.server"

    def ready(self) -> None:
        from annotation.services.submissions import answers_erased  # noqa: PLC0415  # Needs the app registry.
        from tellwhy.server.erasure import erase_residual_copies  # noqa: PLC0415  # Needs the app registry.

        answers_erased.connect(lambda **_: transaction.on_commit(erase_residual_copies), weak=False)
