from hookline import doctor, send_many
from tests.support.pager_standins import SentryStandIn
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually, free_port


def found(level):
    return [f"{f.check}: {f.summary} {f.fix}" for f in doctor.findings() if f.level == level]


def test_a_sound_deployment_has_no_problem_where_config_is_forbidden(
    configure, start_worker, tmp_path
):
    with RedisServer(tmp_path, "--rename-command", "CONFIG", "") as server:
        configure(f'redis_url = "{server.url}"')
        [problem] = found("problem")
        assert "webhooks, dead_letter" in problem and "hookline worker" in problem
        start_worker()
        eventually(lambda: not found("problem"))


def test_a_redis_that_can_lose_events_is_a_problem_until_that_is_accepted(configure, tmp_path):
    with RedisServer(tmp_path, "--appendonly", "no", "--maxmemory-policy", "allkeys-lru") as server:
        configure(f'redis_url = "{server.url}"')
        problems = "".join(found("problem"))
        assert "maxmemory-policy noeviction" in problems and "appendonly yes" in problems
        configure(f'redis_url = "{server.url}"\naccept_risks = ["eviction", "no_persistence"]')
        assert not any(problem.startswith("redis") for problem in found("problem"))
        assert sum(warning.startswith("redis") for warning in found("warning")) == 2


def test_an_absent_redis_is_one_problem_and_the_other_checks_still_run(configure):
    configure(f"""
        redis_url = "redis://127.0.0.1:{free_port()}"
        [destinations.billing]
        url = "env:NO_SUCH_VARIABLE"
    """)
    secret, redis = found("problem")
    assert "NO_SUCH_VARIABLE" in secret and redis.startswith("redis:")


def test_settings_that_cannot_be_read_are_a_finding(tmp_path):
    (tmp_path / "hookline.toml").write_text("retension = 5")
    [problem] = found("problem")
    assert "retention" in problem


def test_a_missing_handler_its_unserved_queue_and_a_cramped_policy_are_named(configure):
    configure("""
        [policies.default]
        max_elapsed = "5m"
        [senders.shop]
        scheme = "github"
        secrets = ["a-secret-that-is-long-enough"]
        handler = "no_such_module:on_event"
    """)
    function, workers = found("problem")
    assert "no_such_module" in function and "handlers" in workers
    assert any("leaves room for 3" in warning for warning in found("warning"))


def test_a_proxy_for_the_pagers_is_not_a_pager(configure):
    configure('[paging]\nproxy = "http://127.0.0.1:3128"')
    [finding] = doctor.settings_checks.pagers()
    assert finding.level == "warning"
    assert "has no pager" in finding.summary


def test_the_oldest_overdue_event_is_named(configure):
    configure()
    send_many([{"destination": "https://hooks.example/x", "payload": 1}])
    eventually(lambda: any("for https://hooks.example, was due" in ok for ok in found("ok")))


def test_a_test_page_reaches_the_pager_and_one_that_reaches_nobody_is_a_problem(configure):
    with SentryStandIn() as sentry:
        configure(f'[paging]\nsentry_dsn = "{sentry.dsn}"')
        assert doctor.send_test_page().level == "ok"
        assert len(sentry.events) == 1
        sentry.drop_events(403)
        assert "sentry: HTTP 403" in doctor.send_test_page().summary
    configure(f'[paging]\nslack_url = "http://127.0.0.1:{free_port()}/"')
    assert doctor.send_test_page().level == "problem"
    configure()
    assert doctor.send_test_page().level == "problem"


def test_each_test_page_is_a_new_issue_and_a_misspelt_owner_gets_none(configure):
    with SentryStandIn() as sentry:
        configure(f'[urls]\nowner = "payments"\n[paging]\nsentry_dsn = "{sentry.dsn}"')
        assert "nearest is 'payments'" in doctor.send_test_page("paymnets").summary
        assert doctor.send_test_page("payments").level == doctor.send_test_page().level == "ok"
        first, second = sentry.events
        assert first["fingerprint"] != second["fingerprint"]
