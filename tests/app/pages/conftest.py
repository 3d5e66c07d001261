from functools import partial

import pytest

from tests.support.browser import Browser, start_chromium
from tests.support.web import Page, serving


@pytest.fixture(scope="session")
def chromium():
    with start_chromium() as driver:
        yield driver


@pytest.fixture
def client(world):
    with serving(world) as started:
        yield started


@pytest.fixture
def page(client):
    return partial(Page, client)


@pytest.fixture
def browser(chromium, client):
    yield Browser(chromium, str(client.base_url))
    chromium.get("about:blank")
