"""Look up users by name."""

from django.contrib.auth.models import User


def find_user(name: str) -> User | None:
    """An email address matches in any case. Of stored names that differ only in case, the exact one is preferred."""
    exact_match = User.objects.filter(username=name).first()
    if exact_match or "@" not in name:
        return exact_match
    # `iexact` folds only ASCII on SQLite.
    email_users = User.objects.filter(username__contains="@").order_by("pk")
    return next((user for user in email_users if user.username.casefold() == name.casefold()), None)
