import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.console import DESTINATIONS, Console

expect.set_options(timeout=30_000)


@pytest.fixture
def start_console(tmp_path):
    started = []

    def start(*options, env=None):
        started.append(Console(tmp_path / f"console-{len(started)}.log", *options, env=env))
        return started[-1].wait_until_ready()

    yield start
    for console in started:
        console.kill()
        assert "Traceback" not in console.output, console.output


@pytest.fixture
def console(configure, start_console):
    configure(DESTINATIONS)
    return start_console()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()
