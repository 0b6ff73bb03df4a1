"""The private parts of other libraries that Hookline overrides or calls.

An override of a method that has been renamed is never called, and nothing fails. So workers and
Flower check these as they start, and refuse to run if one is missing.
"""

import inspect
from importlib.metadata import version
from pkgutil import resolve_name

_Table = dict[str, dict[str, tuple[str, ...]]]

#: By library: each module or class, and the attributes that it must have.
DEFINES: _Table = {
    "celery": {
        # tasks/app.py
        "celery:Celery": ("_connection", "_get_backend"),
        # worker/consumer.py
        "celery.events:EventDispatcher": ("_publish",),
        "celery.worker.consumer:Consumer": (
            "ensure_connected",
            "on_connection_error_after_connected",
            "perform_pending_operations",
            "stop",
        ),
        "celery.worker.worker:WorkController": ("signal_consumer_close",),
        "celery.worker.consumer:Consumer.Blueprint": ("default_steps",),
        "celery.worker.pidbox:Pidbox": ("start", "stop", "shutdown"),
        # worker/fast_path.py, worker/feeder.py
        "celery.worker.state": (
            "active_requests",
            "all_total_count",
            "requests",
            "total_count",
            "should_stop",
            "maybe_shutdown",
        ),
        # worker/process.py
        "celery.apps.worker": ("safe_say",),
    },
    "django": {
        # sending/outbox/with_django.py
        "django.db.backends.base.base:BaseDatabaseWrapper": ("run_and_clear_commit_hooks",),
    },
    "kombu": {
        # worker/transport.py
        "kombu.transport.redis:Channel": (
            "_get_pool",
            "_new_queue",
            "_on_connection_disconnect",
            "_queue_bind",
            "_size",
            "ack_emulation",
            "global_keyprefix",
            "keyprefix_fanout",
            "subclient",
        ),
        "kombu.transport.virtual.base": ("queue_declare_ok_t",),
    },
    "redis": {
        # ledger/cluster.py
        "redis:Connection": ("_connect",),
        "redis.connection:DefaultParser": ("parse_error",),
    },
    "urllib3": {
        # http/connect.py
        "urllib3.connection:HTTPConnection": ("_new_conn",),
    },
    "uvicorn": {
        # http/connections.py
        "uvicorn.protocols.http.httptools_impl:HttpToolsProtocol": (
            "on_headers_complete",
            "on_message_begin",
            "on_message_complete",
            "on_response_complete",
        ),
    },
    "flower": {
        # telemetry/flower/server.py
        "flower.api.control:TaskRevoke": ("post",),
        "flower.app:Flower": ("broker_uri", "start_http_server"),
        "flower.command": ("apply_env_options", "extract_settings", "setup_logging"),
        "flower.views:BaseHandler": ("get_broker", "set_default_headers", "unauthenticated_api"),
        "tornado.template:Loader": ("_create_template",),
    },
}

#: By library: each class, and the attributes that its own methods must use. These are attributes
#: of instances, and methods that would be of no use if they were kept but no longer called.
USES: _Table = {
    "celery": {
        "celery.events:EventDispatcher": ("_outbound_buffer",),
        "celery.worker.consumer:Consumer": ("first_connection_attempt",),
    },
    "django": {
        "django.db.backends.base.base:BaseDatabaseWrapper": ("run_and_clear_commit_hooks",),
    },
    # http/bursts.py
    "gevent": {"gevent.socket:socket": ("_sock",), "gevent.ssl:SSLSocket": ("_sslobj",)},
    "kombu": {
        "kombu.transport.redis:Channel": ("_registered",),
        "kombu.transport.redis:MultiChannelPoller": ("poller",),
    },
    "redis": {"redis.cluster:NodesManager": ("nodes_cache", "slots_cache")},
    # Without `_new_conn`, these would resolve the name again and bypass the address guard.
    "urllib3": {
        "urllib3.connection:HTTPConnection": ("_new_conn",),
        "urllib3.connection:HTTPSConnection": ("_new_conn",),
    },
}

#: What a worker needs. Django, Flower and uvicorn are checked where they are used.
WORKER_LIBRARIES = ("celery", "gevent", "kombu", "redis", "urllib3")


def missing_internals(*libraries: str) -> list[str]:
    """A sentence, with the fix, for each part that the installed versions lack."""
    return [
        f"{library} {version(library)} no longer has {owner.replace(':', '.')}.{name}, which "
        f"Hookline relies on; install an earlier {library}, or upgrade Hookline"
        for library in libraries
        for table, has in ((DEFINES, hasattr), (USES, _uses))
        for owner, names in table.get(library, {}).items()
        for name in names
        if not has(_resolve(owner), name)
    ]


def _resolve(name: str) -> object:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError):
        return None


def _uses(owner: object, name: str) -> bool:
    methods = filter(inspect.isfunction, getattr(owner, "__dict__", {}).values())
    return any(name in inspect.unwrap(method).__code__.co_names for method in methods)
