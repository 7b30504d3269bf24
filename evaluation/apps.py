from django.apps import AppConfig
from django.db.models.signals import post_delete


class EvaluationConfig(AppConfig):
    name = "evaluation"

    def ready(self) -> None:
        """Cached reports contain answers, so delete them after a withdrawal and with their study."""
        from annotation.services.submissions import answers_erased  # noqa: PLC0415  # Needs the app registry.
        from evaluation.cache import delete_cached_reports  # noqa: PLC0415  # Needs the app registry.

        answers_erased.connect(lambda study, **_: delete_cached_reports(study), weak=False)
        post_delete.connect(lambda instance, **_: delete_cached_reports(instance), "annotation.Study", weak=False)
