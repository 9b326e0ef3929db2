"""Chromium for the pad's tests.

They are coroutines, because Chromium answers an input event only at the next frame. Sending a
sample's events all at once is quick, and makes the browser coalesce them as it does for a real pen.
"""

import asyncio
import inspect
import shutil

import pytest
from playwright.async_api import async_playwright

from tests.capture.driver import Tab

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test, fixtures = pyfuncitem.obj, pyfuncitem.funcargs
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: fixtures[name] for name in inspect.signature(test).parameters}
    fixtures["loop"].run_until_complete(asyncio.wait_for(test(**arguments), 180))
    return True


@pytest.fixture(scope="session")
def loop():
    loop = asyncio.new_event_loop()
    yield loop
    loop.close()


@pytest.fixture(scope="session")
def chromium(loop):
    path = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    playwright = loop.run_until_complete(async_playwright().start())
    browser = loop.run_until_complete(playwright.chromium.launch(executable_path=path, args=FLAGS))
    yield browser
    loop.run_until_complete(browser.close())
    loop.run_until_complete(playwright.stop())


@pytest.fixture
def tab(loop, chromium):
    tab = loop.run_until_complete(Tab.create(chromium))
    yield tab
    loop.run_until_complete(tab.page.context.close())
    assert tab.errors == []
