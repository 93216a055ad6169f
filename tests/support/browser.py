"""`opstate console`, and real Chromium to look at it."""

import shutil
import subprocess
from contextlib import contextmanager

from tests.support import OPSTATE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
# Chromium would otherwise call its maker's services.
FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def console_at(broker_port):
    command = [*OPSTATE, "console", "--broker-port", str(broker_port), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline().split()[-1]
        finally:
            process.terminate()


@contextmanager
def open_page(address, **options):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        page = browser.new_page(**options)
        page.goto(address)
        yield page
