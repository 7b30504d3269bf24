"""Share a study with other researchers."""

from collections.abc import Sequence

from annotation.models import Study
from annotation.queries.users import find_user
from corpus.exceptions import BadInput, ErrorDetail
from jobs.models import Job


def share_study(study: Study, usernames: Sequence[str]) -> None:
    """Replace the set of users that the study is shared with."""
    users_by_name = {username: find_user(username) for username in usernames}
    errors = [
        ErrorDetail(f"There is no user named {username!r}.", "unknown_user", params={"name": username})
        for username, user in users_by_name.items()
        if user is None
    ]
    if errors:
        raise BadInput(*errors)
    user_ids = [user.pk for user in users_by_name.values() if user]
    # A user who loses access must not be able to retry a job that would modify the study.
    removed_users = study.shared_with.exclude(pk__in=user_ids)
    Job.objects.filter(owner__in=removed_users, work_units__arguments__study_id=study.pk).update(owner=None)
    study.shared_with.set(user_ids)
