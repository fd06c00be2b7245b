"""The pages, in Chromium, as someone uses them who never opens a terminal."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import random_study, run, write_fileset
from tests.web.serving import TUS, Server, until

CHROMIUM = shutil.which("chromium")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is absent")]
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-proxy-server"])


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "root", "--prefix", "/lab") as started:
        yield started


@pytest.fixture
def page(browser, server):
    """A narrow page, which must raise no error and ask no other server for anything."""
    opened = browser.new_page(viewport={"width": 380, "height": 700})
    errors, addresses = [], []
    opened.on("pageerror", lambda error: errors.append(error))
    opened.on("request", lambda request: addresses.append(request.url))
    opened.goto(server.link)
    expect(opened.get_by_text("There is room for")).to_be_visible()
    yield opened
    assert opened.evaluate("document.documentElement.scrollWidth") <= 380
    opened.close()
    assert not errors
    assert all(address.startswith((server.url, "data:", "blob:")) for address in addresses)


def add(page, *paths):
    with page.expect_file_chooser() as chooser:
        press(page, "Choose files")
    chooser.value.set_files(paths)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")


def choose(page, analysis):
    page.get_by_role("radio", name=re.compile(f"^{analysis}")).first.press("Space")


def await_files(page, n_files):
    expect(page.get_by_text("kept until")).to_have_count(n_files)


def start_and_await_the_report(page):
    press(page, "Check and forecast")
    expect(page.locator("#forecast")).to_contain_text("Time")
    press(page, "Start the analysis")
    expect(page.locator("#job .state")).to_have_text(re.compile("Done|Failed"))
    expect(page.locator("#job .state")).to_have_text("Done", timeout=1)
    report = page.frame_locator("iframe")
    expect(report.locator("h1")).to_be_visible()
    return report


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name, exact=True).press("Enter")
    return download.value.path().read_bytes()


def test_a_kinship_from_kmcs_files(page, tmp_path):
    codes = np.random.default_rng(0).integers(-1, 2, (200, 30))
    for name, values in ("Z.csv", codes), ("W.csv", codes == 0):
        np.savetxt(tmp_path / name, values, "%d", ",")
    add(page, tmp_path / "Z.csv", tmp_path / "W.csv")
    await_files(page, 2)
    choose(page, "Kinship from KMC")
    page.get_by_role("checkbox", name="Dominance", exact=True).press("Space")
    assert start_and_await_the_report(page).locator("img").count()

    page.get_by_text("The same as a command line").last.press("Enter")
    run(*page.locator("#job pre").inner_text().split()[1:], cwd=tmp_path)
    for name in "result.a.csv", "result.d.csv":
        assert downloaded(page, name) == (tmp_path / name).read_bytes()
    assert downloaded(page, "Download all").startswith(b"PK")


def test_a_search_after_an_interrupted_upload_and_a_bad_file(page, server, tmp_path):
    copies, status = random_study(3000, 200, seed=1)
    study = write_fileset(tmp_path / "study", copies, status)
    # Spaces make the .bim three slices long.
    bim = study.with_suffix(".bim")
    bim.write_text(bim.read_text().replace("\n", " " * 12_000 + "\n"))
    trait = "<img src=x onerror=alert(1)>"
    rows = [f"s{i},{i % 5},{status[i]}" for i in range(200)]
    (tmp_path / "traits.csv").write_text("\n".join([f"IID,height,{trait}", *rows]))
    (tmp_path / "<b>other.csv").write_text("IID,y\nx1,1\nx2,2\n")

    # Only one slice gets through, and then the server is killed and the page is reloaded.
    sent = []

    def let_one_through(route):
        is_bytes = route.request.method == "PATCH"
        if is_bytes and sent:
            return route.abort()
        sent.extend([route.request.url] * is_bytes)
        return route.continue_()

    page.route("**/uploads/*", let_one_through)
    add(page, bim)

    def is_a_slice_whole():
        page.wait_for_timeout(50)
        return any(it["offset"] == it["size"] for it in server.api.get("files").json()["uploads"])

    until(is_a_slice_whole)
    server.kill()
    expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    server.start()
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    page.unroute("**/uploads/*")
    expect(page.get_by_text("Add the same file again to go on")).to_be_visible()
    resent = []
    page.on("request", lambda request: resent.append(request.url))
    add(page, bim, study.with_suffix(".bed"), study.with_suffix(".fam"), tmp_path / "<b>other.csv")
    await_files(page, 4)
    assert sent[0] not in resent

    choose(page, "Interactions")
    error = page.locator("#field-pheno-error")
    expect(error).to_contain_text("other.csv")
    assert "--" not in error.inner_text()
    add(page, tmp_path / "traits.csv")
    expect(page.locator("#recognised")).to_contain_text("200 samples and 3,000 variants")
    page.get_by_role("checkbox", name=trait).press("Space")
    page.get_by_label("Lowest minor allele frequency").fill("lots")
    press(page, "Check and forecast")
    expect(page.locator("#field-maf-error")).to_be_visible()
    page.get_by_label("Lowest minor allele frequency").fill("0.2")
    start_and_await_the_report(page)

    options = "--pheno", tmp_path / "traits.csv", "--pheno-name", trait, "--maf", 0.2
    run("epistasis", "--bfile", study, *options, "--out", tmp_path / "direct")
    assert downloaded(page, "result.tsv") == (tmp_path / "direct.tsv").read_bytes()
    assert not page.locator("main img, main b").count()


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "analysis",
    [
        *("Single variants", "Genomic prediction", "Kinship", "Population structure"),
        *("Co-expression", "Allele network", "Evaluate forests", "Train forests"),
    ],
)
def test_the_example_data_serve_each_form(page, analysis):
    press(page, "Use the example data")
    await_files(page, 6)
    choose(page, analysis)
    if analysis in ("Single variants", "Genomic prediction"):
        page.get_by_role("checkbox", name="yield").press("Space")
    start_and_await_the_report(page)


def test_no_file_or_trait_is_changed_behind_the_users_back(page, server, tmp_path):
    study = write_fileset(tmp_path / "study", *random_study(200, 100, seed=1))
    traits = tmp_path / "traits.csv"
    rows = "".join(f"s{i},{i % 5},{i % 7}\n" for i in range(1, 100))
    traits.write_text(f"IID,height,yield\ns0,1,5000\n{rows}")
    (tmp_path / "some.lst").write_text("".join(f"s{i}\n" for i in range(60)))
    add(page, *tmp_path.glob(f"{study.name}.*"), traits, tmp_path / "some.lst")
    await_files(page, 5)
    choose(page, "Single variants")
    page.get_by_role("checkbox", name="yield").press("Space")

    # A corrected table replaces the one that was chosen.
    traits.write_text(f"IID,height,yield\ns0,1,5\n{rows}")
    add(page, traits)
    expect(page.locator("#field-pheno :checked")).to_contain_text("newest version")
    page.get_by_text("More options").press("Enter")
    page.get_by_label("Samples to use").select_option(label="some.lst (230 bytes)")
    start_and_await_the_report(page)

    # The job is opened again, once a file is gone and with the files too slow to look at.
    (listed,) = (it for it in server.api.get("files").json()["uploads"] if it["name"] == "some.lst")
    server.api.delete(f"uploads/{listed['id']}", headers=TUS).raise_for_status()
    page.route("**/api/inspect", lambda route: route.fulfill(status=504, json={"detail": "Slow."}))
    press(page, "Change the options")
    expect(page.get_by_role("textbox", name="Trait", exact=True)).to_have_value("yield")
    press(page, "Check and forecast")
    expect(page.locator("#field-keep-error")).to_contain_text("not there")
    page.get_by_label("Samples to use").select_option(label="None")
    press(page, "Check and forecast")
    expect(page.locator("#forecast pre")).to_contain_text("--pheno-name yield")


def test_without_the_token_the_page_asks_for_it(browser, server):
    page = browser.new_page()
    page.goto(server.url)
    page.get_by_label("Link or token").fill(server.link)
    press(page, "Open")
    expect(page.get_by_text("There is room for")).to_be_visible()
    assert server.token not in page.url
