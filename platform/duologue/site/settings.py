"""Django settings for both a single machine and a cluster. docs/deployment.md lists the environment variables."""

import os
import warnings
from datetime import timedelta
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.utils.csp import CSP
from environ import Env
from tzlocal import get_localzone_name

from duologue.site import environment
from duologue.site.logs import build_logging_settings

HOME = environment.get_home_directory()
SECRET_KEY = environment.get_secret_key()
DEBUG = False

PUBLIC_URL = environment.get_public_url()
ALLOWED_HOSTS = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    urlsplit(PUBLIC_URL).netloc.removesuffix(f":{urlsplit(PUBLIC_URL).port}"),
    *os.environ.get("DUOLOGUE_HOSTS", "").replace(",", " ").split(),
]
TRUSTED_PROXIES = environment.get_trusted_proxies()
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_NAME = "duologue_session"
CSRF_COOKIE_NAME = "duologue_csrf"
LANGUAGE_COOKIE_NAME = "duologue_language"
SESSION_COOKIE_AGE = LANGUAGE_COOKIE_AGE = 90 * 24 * 3600
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = PUBLIC_URL.startswith("https:")
SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
SECURE_HSTS_SECONDS = 180 * 24 * 3600 if SECURE_SSL_REDIRECT else 0
# These checks ask for HSTS includeSubDomains and preload, which are for the domain's owner to decide.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
CSRF_FAILURE_VIEW = "duologue.site.views.show_csrf_failure"
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "style-src": [CSP.SELF, CSP.UNSAFE_INLINE],
    "img-src": [CSP.SELF, "data:"],
    "object-src": [CSP.NONE],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "duologue.ui",
    "duologue.accounts",
    "duologue.jobs",
    "corpus",
    "annotation",
    "modeling",
    "duologue.site",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "duologue.site.monitoring.monitor_requests",
    "duologue.site.connections.ConnectionPool",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "duologue.accounts.middleware.SignInRedirectMiddleware",
    "duologue.accounts.middleware.RequirePasswordMiddleware",
    "axes.middleware.AxesMiddleware",
    "duologue.ui.middleware.BadInputMiddleware",
]
ROOT_URLCONF = "duologue.site.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "django.templatetags.i18n",
                "django.templatetags.static",
                "duologue.ui.templatetags.ui",
                "corpus.templatetags.corpus",
                "annotation.templatetags.annotation",
                "modeling.templatetags.modeling",
            ],
            "context_processors": [
                "django.template.context_processors.i18n",
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "duologue.site.navigation.get_navigation_context",
            ],
        },
    }
]

_database: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(HOME / "duologue.sqlite3")}
if os.environ.get("DATABASE_URL"):
    _database = Env.db_url_config(os.environ["DATABASE_URL"])
if _database["ENGINE"].endswith("sqlite3"):
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
        # FULL: a message that was delivered survives a power cut.
        "init_command": (
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-64000; "
            "PRAGMA wal_autocheckpoint=8000; PRAGMA secure_delete=ON"
        ),
    }
else:
    # Without these, a server that has vanished blocks a connection for hours. The URL's query overrides them.
    _database["OPTIONS"] = {
        "connect_timeout": 5,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "keepalives_count": 3,
        "tcp_user_timeout": 30_000,
        **_database.get("OPTIONS", {}),
    }
    _database["DISABLE_SERVER_SIDE_CURSORS"] = True  # outside a transaction, they fail behind pgbouncer
DATABASES = {"default": _database}

REDIS_URL = os.environ.get("REDIS_URL", "")
CHANNEL_LAYERS: dict[str, Any]
if REDIS_URL:
    # Copies of one database have the same installation id, which is in the names of queues and groups.
    _redis_prefix = f"duologue-{sha256(_database['NAME'].encode()).hexdigest()[:8]}"
    _redis_options = {"socket_connect_timeout": 2, "socket_timeout": 3, "socket_keepalive": True}
    BROKER_FILE = None
    CELERY_BROKER_URL = REDIS_URL
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "global_keyprefix": f"{_redis_prefix}:",
        "max_retries": 0,
        # Heartbeats requeue lost jobs. With emulation, each ack that fails keeps a prefetch slot until none is left.
        "ack_emulation": False,
        **_redis_options,
    }
    if REDIS_URL.startswith("rediss:"):  # Celery's default accepts any certificate
        _tls_options = dict(parse_qsl(urlsplit(REDIS_URL).query))
        CELERY_BROKER_URL = (
            urlsplit(REDIS_URL)._replace(query=urlencode({"ssl_cert_reqs": "required"} | _tls_options)).geturl()
        )
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [{"address": REDIS_URL, **_redis_options}], "prefix": _redis_prefix},
        }
    }
else:
    BROKER_FILE = HOME / "broker.sqlite3"
    CELERY_BROKER_URL = f"sqla+sqlite:///{BROKER_FILE}"
    CHANNEL_LAYERS = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
CELERY_TASK_DEFAULT_QUEUE = "default"
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = CELERY_WORKER_REDIRECT_STDOUTS = False
CELERY_BROKER_CONNECTION_MAX_RETRIES = None

# It holds only the counters of join links' rate limit.
CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 50_000}}}

MEDIA_ROOT = HOME / "files"
STORAGES = {
    "default": environment.build_storage_settings(),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
DATA_UPLOAD_MAX_NUMBER_FILES = 500
DATA_UPLOAD_MAX_NUMBER_FIELDS = 11_000  # a review has a field for each of up to 10,000 utterances
DATA_UPLOAD_MAX_MEMORY_SIZE = 10_000_000
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # the files are served from the packages, so there is nothing to collect
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume")  # WhiteNoise's small files under ASGI

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"} for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "accounts:sign_in"
LOGIN_REDIRECT_URL = "home"
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = timedelta(minutes=10)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]  # a team often shares one IP address
AXES_USERNAME_CALLABLE = "duologue.accounts.credentials.get_throttled_username"
AXES_LOCKOUT_TEMPLATE = "accounts/locked_out.html"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True

LANGUAGE_CODE = "en"
LANGUAGES = [("zh-hans", "中文"), ("en", "English")]
LOCALE_PATHS = [Path(__file__).parent / "locale"]
TIME_ZONE = os.environ.get("DUOLOGUE_TIME_ZONE") or get_localzone_name() or "UTC"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["duologue.accounts.rest.BearerTokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "duologue.accounts.rest.IdCursorPagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "duologue.accounts.rest.handle_error",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Duologue",
    "VERSION": "1",
    "DESCRIPTION": "Make a token on your account page, and send it as `Authorization: Bearer TOKEN`.",
    "SCHEMA_PATH_PREFIX": r"/api/v1(/projects/\{project_id\})?",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"validatorUrl": None},
    "ENUM_NAME_OVERRIDES": {
        "JobState": "duologue.jobs.models.Job.State",
        "ImportKind": "corpus.models.Import.Kind",
        "ExperimentKind": "modeling.models.Experiment.Kind",
        "StudyKind": "modeling.models.Study.Kind",
        "ReleaseFormat": "corpus.releases.options.EXTRA_FORMATS",
        "PaymentKind": "annotation.models.PaymentExport.Kind",
        "DialogueState": "corpus.models.Dialogue.State",
    },
}

LOGGING = build_logging_settings(as_json=os.environ.get("DUOLOGUE_LOG") == "json")
METRICS_TOKEN = os.environ.get("DUOLOGUE_METRICS_TOKEN", "")
HUB_URL = (os.environ.get("DUOLOGUE_HUB_URL") or "https://huggingface.co").rstrip("/")
