from annotation.models import Study
from evaluation import services
from jobs.queue import ProgressCallback
from jobs.registry import register_handler


@register_handler("report.build")
def build_report_file(progress: ProgressCallback, study: int, pilot: bool, key: str, name: str) -> None:
    services.cache_report_file(Study.objects.get(pk=study), pilot, key, name, progress)
