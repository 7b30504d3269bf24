"""Settings, read from the environment. docs/deployment.md lists the variables."""

from pathlib import Path
from urllib.parse import urlsplit

import environ
from django.utils.csp import CSP

from tellwhy.server.databases import build_postgresql_config, build_sqlite_config, parse_redis_url
from tellwhy.server.proxies import parse_trusted_proxies
from tellwhy.server.public_url import LOOPBACK_HOSTS, format_url_host, parse_public_url
from tellwhy.server.secret_key import get_data_directory, get_or_create_secret_key
from tellwhy.server.static_files import compute_static_version

env = environ.Env()
PACKAGE = Path(__file__).parent
HOME = get_data_directory()
SECRET_KEY = get_or_create_secret_key()

# The address at which people reach this server. Without it, links name the address that `serve` listens on.
PUBLIC_URL = parse_public_url(env.str("TELLWHY_URL", ""))
ALLOWED_HOSTS = [format_url_host(host) for host in [*LOOPBACK_HOSTS, urlsplit(PUBLIC_URL).hostname] if host]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
CSRF_FAILURE_VIEW = "tellwhy.server.error_responses.render_csrf_failure"
TRUSTED_PROXIES = parse_trusted_proxies(env.str("TELLWHY_TRUSTED_PROXIES", ""))
HTTPS = PUBLIC_URL.startswith("https:")
if HTTPS:
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_HSTS_SECONDS = 180 * 24 * 3600
    # Entering a domain in browsers' preload list is all but irreversible, so it is for the domain's owner to do.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "data:"],
    "object-src": [CSP.NONE],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}

DATABASE_URL = env.str("DATABASE_URL", "")
DATABASES = {
    "default": build_postgresql_config(DATABASE_URL) if DATABASE_URL else build_sqlite_config(HOME / "tellwhy.sqlite3")
}

REDIS_URL = parse_redis_url(env.str("REDIS_URL", ""))
JOB_LEASE_SECONDS = env.float("TELLWHY_JOB_LEASE_SECONDS", 30)

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "rest_framework",
    "drf_spectacular_sidecar",
    "jobs",
    "corpus",
    "verbalizers",
    "annotation",
    "evaluation",
    "console",
    "tellwhy.server",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "tellwhy.server.static_files.TextGZipMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "tellwhy.server.error_responses.ErrorResponseMiddleware",
    "tellwhy.server.security.RateLimitMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "console.middleware.SignInRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "tellwhy.urls"
LOGIN_URL = "sign-in"
DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_000  # The study form has a field for each key of the study file.
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [PACKAGE / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["annotation.translation_tags"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

# WhiteNoise serves static files from the installed apps, so there is nothing to collect.
STATIC_URL = f"/static/{compute_static_version(app for app in [*INSTALLED_APPS, 'tellwhy'] if '.' not in app)}/"
STATICFILES_DIRS = [PACKAGE / "static"]
WHITENOISE_USE_FINDERS = True
WHITENOISE_IMMUTABLE_FILE_TEST = "."  # Matches every file, since STATIC_URL changes with any of them.

REST_FRAMEWORK = {
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Tellwhy",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api(/v1)?",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,  # Only then are uploads described as files.
    "POSTPROCESSING_HOOKS": [],
}

USE_I18N = False
TIME_ZONE = "UTC"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"class": "tellwhy.server.security.RedactingFormatter", "format": "%(asctime)s %(message)s"}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # At WARNING, Django logs every 4xx response and waitress every queued request.
    "loggers": {"django.request": {"level": "ERROR"}, "waitress.queue": {"level": "ERROR"}},
}
