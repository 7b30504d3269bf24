"""Users, their one-time sign-in links and their API tokens. There is no default password."""

import secrets
from datetime import timedelta
from hashlib import sha256
from itertools import count

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from annotation.queries.users import find_user
from console.models import Key
from corpus.exceptions import BadInput
from jobs.models import Job

SIGN_IN_LINK_LIFETIME = timedelta(days=3)


def get_admins() -> QuerySet[User]:
    return User.objects.filter(is_staff=True, is_active=True).order_by("pk")


def get_user(name: str) -> User:
    if user := find_user(name):
        return user
    raise BadInput(f"There is no user named {name!r}.", code="user_not_found", name=name)


@transaction.atomic
def add_user(name: str, *, admin: bool = False) -> User:
    user = User(username=name.strip(), is_staff=admin)
    user.set_unusable_password()
    try:
        user.full_clean(validate_unique=False)
    except ValidationError as error:
        rule = "Write 1 to 150 letters, digits and @ . + - _, without spaces."
        raise BadInput(f"The name {name!r} cannot be used. {rule}", code="invalid_username") from error
    if existing_user := find_user(user.username):
        raise BadInput(f"A user named {existing_user.username!r} already exists.", code="duplicate_user")
    user.save()
    return user


@transaction.atomic
def get_or_create_first_admin() -> User:
    """The oldest admin, who is created if there is none."""
    names = (f"admin{number or ''}" for number in count())
    unused_names = (name for name in names if not User.objects.filter(username=name).exists())
    return get_admins().first() or add_user(next(unused_names), admin=True)


@transaction.atomic
def set_admin(user: User, admin: bool) -> None:
    if not admin:
        _require_another_admin(user)
        if user.is_staff:  # Otherwise they could still retry the jobs that they submitted as an admin.
            Job.objects.filter(owner=user).update(owner=None)
    user.is_staff = admin
    user.save(update_fields=["is_staff"])


@transaction.atomic
def remove_user(user: User) -> None:
    """The user's studies and answers are kept, and stay visible to admins and to the users they are shared with."""
    _require_another_admin(user)
    user.delete()


def _require_another_admin(user: User) -> None:
    if list(get_admins().select_for_update()) == [user]:
        raise BadInput(f"{user.username} is the only admin. Make someone else an admin first.", code="last_admin")


@transaction.atomic
def set_password(user: User, password: str) -> None:
    """Also revokes the user's sign-in links and API token, which whoever knew the old password could have created."""
    user.set_password(password)
    user.save(update_fields=["password"])
    user.keys.all().delete()


def create_link_secret(user: User) -> str:
    """Create a single-use link. Using it invalidates the user's other links."""
    return _create_key(user, Key.Kind.LINK)


def create_sign_in_path(user: User) -> str:
    return build_sign_in_path(create_link_secret(user))


def build_sign_in_path(secret: str) -> str:
    return f"/sign-in/{secret}"


def get_link_user(secret: str) -> User | None:
    key = _filter_keys(Key.Kind.LINK, secret).filter(created__gt=timezone.now() - SIGN_IN_LINK_LIFETIME).first()
    return key.user if key else None


def consume_sign_in_link(secret: str) -> User | None:
    user = get_link_user(secret)
    # Of two concurrent requests with the same link, only one deletes its row.
    if user is None or not _filter_keys(Key.Kind.LINK, secret).delete()[0]:
        return None
    user.keys.filter(kind=Key.Kind.LINK).delete()
    return user


@transaction.atomic
def create_token(user: User) -> str:
    """Create an API token, which replaces the user's previous one."""
    revoke_token(user)
    return _create_key(user, Key.Kind.TOKEN)


def revoke_token(user: User) -> None:
    user.keys.filter(kind=Key.Kind.TOKEN).delete()


def get_token_user(secret: str) -> User | None:
    key = _filter_keys(Key.Kind.TOKEN, secret).first()
    return key.user if key else None


def _create_key(user: User, kind: Key.Kind) -> str:
    secret = secrets.token_hex(24)
    user.keys.create(kind=kind, digest=sha256(secret.encode()).hexdigest())
    return secret


def _filter_keys(kind: Key.Kind, secret: str) -> QuerySet[Key]:
    digest = sha256(secret.encode()).hexdigest()
    return Key.objects.filter(kind=kind, digest=digest, user__is_active=True).select_related("user")
