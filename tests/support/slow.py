"""Which tests get the `slow` marker, and so are left out of `make quick`."""

SLOW_FIXTURES = {
    "browser",
    "open_shop",
    "opensearch",
    "page",
    "postgres",
    "redis_cluster",
    "start_api",
    "start_console",
    "start_flower",
    "start_receiver",
    "start_worker",
    "world",
}

#: Starts of test ids. These take long, or start other programs in ways that no fixture shows.
SLOW_TESTS = (
    "tests/benchmarks/",
    "tests/cdc/",
    "tests/cli/test_running.py",
    "tests/cluster/",
    "tests/compose/",
    "tests/docs/test_examples.py::test_a_pages_python_and_commands_run",
    "tests/faults/",
    "tests/flower/test_tuned_worker.py::test_standard_output_is_json_lines",
    "tests/ledger/test_state_machine.py",
    "tests/worker/test_private_redis.py",
    "tests/worker/test_services.py",
    "tests/worker/test_supervisor.py",
    "tests/metrics/test_rules_and_dashboard.py",
    "tests/resilience/",
    "tests/search/test_convergence.py",
    "tests/testing_kit/",
)


def is_slow(item):
    fixtures = set(item.fixturenames)
    if "make_bench" in fixtures:  # it asks for OpenSearch only once the test runs
        engine = item.callspec.params.get("any_bench") if hasattr(item, "callspec") else None
        if engine != "algolia stand-in" and "algolia" not in fixtures:
            return True
    return bool(fixtures & SLOW_FIXTURES) or item.nodeid.startswith(SLOW_TESTS)
