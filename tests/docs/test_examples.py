"""Every page's examples, found by their fences, so that a new one is tested as it is written."""

import re
from pathlib import Path

import click
import pytest

from hookline import settings
from tests.docs.pages import PAGES, SHELL, blocks, commands
from tests.docs.world import World, parse, runs_on

#: Pages and sections whose Python is run, with assertions, by these other tests.
PYTHON_RUN_BY = {
    "docs/reference/api.md": "tests/api/test_moving_over.py",
    "docs/reference/commands.md": "tests/dlq/test_dead_letters.py",
    "docs/how-to/outbox.md": "tests/docs/test_outbox.py",
    "docs/how-to/recipes.md#airflow": "tests/docs/test_recipes.py",
    "docs/how-to/recipes.md#pandas": "tests/docs/test_recipes.py",
    "docs/how-to/recipes.md#replace-a-hand-written-celery-task": "tests/docs/test_recipes.py",
    "docs/how-to/testing.md": "tests/testing_kit/test_fixtures.py",
}
#: The tutorial starts its own deployment, and test_tutorial.py follows it step by step.
RUN_HERE = [page for page in PAGES if page != "docs/tutorial.md"]


def examples(page):
    """In the page's order: Python as text, and commands as lists."""
    parts = [part for part in PYTHON_RUN_BY if part.partition("#")[0] == page]
    run_elsewhere = [block.map for part in parts for block in blocks(part, "python")]
    for block in blocks(page, "python", *SHELL):
        if block.info.strip() in SHELL:
            yield from commands(block.content)
        elif block.map not in run_elsewhere:
            yield block.content


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(block.content, id=f"{page}:{block.map[0] + 1}")
        for page in PAGES
        for block in blocks(page, "toml")
    ],
)
def test_a_toml_block_loads_as_settings(text):
    # A block may name an index that another block, or another page, describes.
    for name in re.findall(r'(?m)^(?:index = "|\[cdc\.)(\w+)', text):
        if f"[indexes.{name}]" not in text:
            text += f'\n[indexes.{name}]\nurl = "http://search.invalid"\n'
    Path("hookline.toml").write_text(text, "utf-8")
    assert settings.current().given


@pytest.mark.parametrize("page", [page for page in RUN_HERE if any(examples(page))])
def test_a_pages_python_and_commands_run(page, request):
    found = list(examples(page))
    if all(isinstance(example, list) and runs_on(example) for example in found):
        for words in found:
            parse(words)
        return
    text = "\n".join(e if isinstance(e, str) else " ".join(["hookline", *e]) for e in found)
    world = World(request, text)
    for example in found:
        (world.python if isinstance(example, str) else world.command)(example)


@pytest.mark.parametrize(("page", "test"), PYTHON_RUN_BY.items())
def test_a_page_that_is_left_to_another_test_is_read_by_it(page, test, pytestconfig):
    assert Path(page).name in (pytestconfig.rootpath / test).read_text("utf-8")


def test_commands_are_found_however_they_are_started():
    script = """
        pip install 'hookline[flower]' && cd hookline
        A="b:$C" hookline flower    # hookline up
        cat a | .venv/bin/hookline send billing \\
            --id 7 > out; python -m hookline status
        docker compose exec -T worker hookline doctor
    """
    found = [" ".join(words) for words in commands(script)]
    assert found == ["flower", "send billing --id 7", "status", "doctor"]


@pytest.mark.parametrize("line", ["wroker", "worker --proceses 2", "dlq lsit", "dlq list --rate 1"])
def test_a_wrong_command_does_not_parse(line):
    with pytest.raises(click.UsageError):
        parse(line.split())
