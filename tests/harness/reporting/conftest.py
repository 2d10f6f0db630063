"""Pages of every kind, and real browsers to open them in. Nothing here reaches a network."""

import asyncio
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, product
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from tornado.websocket import websocket_connect

import exactcheck as ec
from exactcheck.analytic.marginals import Normal
from exactcheck.analytic.posteriors.independent import Independent

FAULTS = Path(__file__).with_name("faults.js").read_text()
ROWS, COLUMNS = ("身長", "体重", "a row with a label that goes on and on and on"), ("p", "q", "r", "s")


def find_program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if not path and not os.environ.get("CI"):
        pytest.skip(f"needs {names[0]} on the PATH")
    assert path, f"CI must install {names[0]}"
    return path


class Chromium:
    """A Chromium page. Console errors and network requests count as faults."""

    def __init__(self, browser):
        self.page, self.errors = browser.new_context(offline=True).new_page(), []
        self.page.set_default_timeout(120_000)
        self.page.on(
            "console", lambda message: message.type in ("error", "warning") and self.errors.append(message.text)
        )
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("request", lambda event: event.url.startswith(("file:", "data:")) or self.errors.append(event.url))

    def open(self, path, width, height=720, media="screen", scheme="light"):
        self.errors.clear()
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.emulate_media(media=media, color_scheme=scheme)
        self.page.goto(path.as_uri())

    def evaluate(self, script):
        return self.page.evaluate(script)

    def list_faults(self):
        return self.evaluate(FAULTS) + self.errors

    def print_to_text(self):
        """The text of each A4 page."""
        command = [find_program("pdftotext"), "-raw", "-", "-"]
        text = subprocess.run(command, input=self.page.pdf(format="A4"), capture_output=True, check=True).stdout
        return text.decode().split("\f")[:-1]


class Firefox:
    """Driven over WebDriver BiDi, because Playwright works only with its own build of Firefox.

    Its event loop has a thread to itself, since Playwright's may be running in the main one.
    """

    def __init__(self, address, thread):
        self._thread, self._loop, self._ids = thread, asyncio.new_event_loop(), count()
        self._socket = self._wait(lambda: websocket_connect(f"{address}/session"))
        self._call("session.new", capabilities={})
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def _wait(self, start):
        async def finish():
            return await asyncio.wait_for(start(), 120)

        return self._thread.submit(self._loop.run_until_complete, finish()).result()

    def _call(self, method, **params):
        message = json.dumps({"id": next(self._ids), "method": method, "params": params})
        self._wait(lambda: self._socket.write_message(message))
        reply = json.loads(self._wait(self._socket.read_message))
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, path, width, height=720):
        self._call("browsingContext.setViewport", context=self._context, viewport={"width": width, "height": height})
        self._call("browsingContext.navigate", context=self._context, url=path.as_uri(), wait="complete")

    def evaluate(self, script):
        expression = f"Promise.resolve({script}).then((value) => JSON.stringify(value ?? null))"
        response = self._call(
            "script.evaluate", expression=expression, target={"context": self._context}, awaitPromise=True
        )
        assert response["type"] == "success", response
        return json.loads(response["result"]["value"])

    def list_faults(self):
        return self.evaluate(FAULTS)


@pytest.fixture(scope="module")
def chromium():
    path = find_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield Chromium(playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"]))


@contextmanager
def start_process(command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    profile = tmp_path_factory.mktemp("firefox")
    command = [find_program("firefox-esr", "firefox"), "--headless", "--offline", "--no-remote", "--profile", profile]
    with start_process([*command, "--remote-debugging-port=0"]) as process, ThreadPoolExecutor(1) as thread:
        address = next(match[0] for line in process.stderr if (match := re.search(r"ws://127\.0\.0\.1:\d+", line)))
        yield Firefox(address, thread)


@pytest.fixture(scope="session")
def lesson(cli, tmp_path_factory):
    """The long lesson, on three observations."""
    directory = tmp_path_factory.mktemp("class")
    (directory / "three.csv").write_text("height\n1.5\n2.1\n4.0\n")
    return directory / cli("lesson --data three.csv --seed 1 --json --out lesson", cwd=directory).json["lesson"]


@pytest.fixture(scope="session")
def matrix_report(tmp_path_factory):
    """A matrix with long and Chinese labels, whose last element is drawn one sd too high."""
    marginals = {f"Z[{row},{column}]": Normal(k, 1) for k, (row, column) in enumerate(product(ROWS, COLUMNS))}
    case = ec.Case(ec.Family("matrix", lambda: Independent(marginals), about="It tests a matrix."), name="<i>$x$")
    draws, out = dict(case.posterior.draw((4, 1000), seed=1)), tmp_path_factory.mktemp("matrix")
    last = list(draws)[-1]
    return ec.check(draws | {last: draws[last] + 1}, case, out=out), last, out / "report.html"


@pytest.fixture(scope="session")
def many_cases(tmp_path_factory):
    """A run of 45 cases by exact draws. It fails with probability 0.001."""
    cases = [ec.Case("flat", np.random.default_rng(k).normal(size=9), name=f"sample {k}") for k in range(45)]
    out = tmp_path_factory.mktemp("many")
    return ec.run(cases, "exact", seed=1, jobs=1, draws=400, tolerance=0.2, out=out), out
