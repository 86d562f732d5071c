"""A real browser, logged in to Airflow."""

import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.common.by import By

from support.site import wait_until


@contextmanager
def logged_in(url, username, password):
    options = webdriver.ChromeOptions()
    for argument in ("--headless=new", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1400,1000"):
        options.add_argument(argument)
    # Nothing but the stack: a page that needed the internet would fail here.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_argument("--no-proxy-server")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        # Chromium drops its requests whenever Docker changes the host's network interfaces.
        browser.implicitly_wait(15)
        wait_until(lambda: browser.get(url) or browser.find_elements(By.NAME, "username"), "the login form")
        browser.implicitly_wait(0)
        browser.find_element(By.NAME, "username").send_keys(username)
        browser.find_element(By.NAME, "password").send_keys(password + "\n")
        wait_for_text(browser, "Dags")
        yield browser


def wait_for_text(browser, text):
    script = "return document.body ? document.body.innerText : ''"
    wait_until(lambda: text in browser.execute_script(script), f"the page to show {text!r}", 60)
