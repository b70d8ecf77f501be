"""Downloads come from a loopback server, which also replaces the default URLs."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pandas as pd
import pytest

from skhetfa.datasets import _download, _files, _french, _vintages, fetch_fred_md, fetch_french
from skhetfa.exceptions import DownloadError
from tests.datasets.samples import FRED, FRENCH, build_zip

ZIP = build_zip({"industries.CSV": FRENCH})
ZIP_PATH = "/pages/faculty/ken.french/ftp/Industries_CSV.zip"
FRED_DIRECTORY = "/-/media/project/frbstl/stlouisfed/research/fred-md"
QUARTERLY = b"sasdate,GDP\nfactors,0\ntransform,1\n9/1/1959,10\n12/1/1959,12\n"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/stall":
            self.rfile.read(1)  # until the client hangs up
            return
        body = self.server.pages.get(self.path)
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.send_response(404 if body is None else status)
        if status == 429:
            self.send_header("Retry-After", "7")
        if self.path != "/unannounced":
            self.send_header("Content-Length", len(body or b"") + 50 * (self.path == "/cut"))
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests = []
        server.statuses = []
        server.pages = {
            ZIP_PATH: ZIP,
            f"{FRED_DIRECTORY}/monthly/1960-03-md.csv": FRED.encode(),
            f"{FRED_DIRECTORY}/quarterly/1960-03-qd.csv": QUARTERLY,
            "/quarterly": QUARTERLY,
            "/cut": FRED.encode(),
            "/unannounced": FRED.replace("1960", "1950").replace("1959", "1949").encode(),
            "/later": FRED.replace("1960", "1970").replace("1959", "1969").encode(),
            "/html": b"<html><body>Access denied</body></html>",
            "/half": ZIP[:200],
            "/no-footer": FRENCH[: FRENCH.index("200001")].encode(),
        }
        for module, name in ((_french, "_URL_TEMPLATE"), (_vintages, "_BASE_URL")):
            monkeypatch.setattr(module, name, server.url + urlsplit(getattr(module, name)).path)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("SKHETFA_DATA", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_download_is_cached_unchanged(server, tmp_path):
    for _ in range(2):
        assert fetch_french("Industries", 1).iloc[0, 0] == 0.86
        assert fetch_fred_md("1960-03").levels.iloc[0, 0] == 2289.8
        assert fetch_fred_md("1960-03", frequency="quarterly").levels.iloc[0, 0] == 10
        server.pages.clear()
    assert read_directory(tmp_path / "cache") == {
        "Industries_CSV.zip": ZIP,
        "fred_md_1960-03.csv": FRED.encode(),
        "fred_qd_1960-03.csv": QUARTERLY,
    }


@pytest.mark.parametrize("name", ["Industries", "industries_CSV.zip", "Industries.csv"])
def test_manually_cached_files_are_used(server, tmp_path, name):
    (tmp_path / "INDUSTRIES.CSV").write_text(FRENCH)
    (tmp_path / "1960-03-MD.csv").write_text(FRED)
    assert fetch_french(name, data_home=tmp_path).iloc[0, 0] == 0.56
    assert fetch_fred_md("1960-03", data_home=str(tmp_path)).levels.shape == (4, 3)
    assert server.requests == []


def build_vintage_file(name):
    """A file that ends in the month before the vintage, and holds its year."""
    return f"sasdate,A\nTransform:,1\n{pd.Period(name) - 1},{name[:4]}\n"


def test_cache_file_names_are_backward_compatible(server, tmp_path):
    files = {"A_CSV.zip": ZIP, "B.zip": ZIP, "C.csv": FRENCH.encode()}
    files |= dict.fromkeys(["fred_md_2026-02.csv", "2026-03-md.csv"], FRED.encode())
    files |= dict.fromkeys(["fred_qd_2026-02.csv", "2026-03-qd.csv"], QUARTERLY)
    files |= {"fred_md_mine.csv": build_zip({"x.csv": FRED}), "2026-rev-08-md.csv": FRED.encode()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    for name in "ABC":
        assert fetch_french(name, data_home=tmp_path).iloc[0, 0] == 0.56
    for name in ("2026-02", "2026-03", "2026-rev-08", "mine"):
        assert fetch_fred_md(name, url=server.url, data_home=tmp_path).levels.iloc[0, 0] == 2289.8
    for name in ("2026-02", "2026-03"):
        assert "GDP" in fetch_fred_md(name, frequency="quarterly", data_home=tmp_path).levels
    assert server.requests == []


@pytest.mark.parametrize(
    "name", ["2024-03.csv", "FRED-MD_2024m03.csv", "FRED-MD-2024m03.csv", "2024-rev-03-md.csv"]
)
@pytest.mark.parametrize("packed", [False, True])
def test_archive_member_names_resolve_in_cache(server, tmp_path, name, packed):
    files = {name: FRED.encode(), "fred-qd_2024m03.csv": QUARTERLY}
    for filename, content in ({"mine.zip": build_zip(files)} if packed else files).items():
        (tmp_path / filename).write_bytes(content)
    assert "RPI" in fetch_fred_md("2024-03", data_home=tmp_path).levels
    assert "GDP" in fetch_fred_md("2024-03", frequency="quarterly", data_home=tmp_path).levels
    assert server.requests == []


@pytest.mark.parametrize(
    ("archive", "year", "frequency"),
    [
        ("historical_fred-md.zip", 2009, "monthly"),
        ("historical-vintages-of-fred-md-2015-01-to-2025-12.zip", 2019, "monthly"),
        ("historical-vintages-of-fred-md-2015-01-to-2030-12.zip", 2019, "monthly"),
        ("historical-vintages-of-fred-md-2015-01-to-2030-12.zip", 2030, "monthly"),
        ("historical-vintages-of-fred-qd-2018-05-to-2029-12.zip", 2019, "quarterly"),
    ],
)
def test_archive_is_downloaded_once_for_all_vintages(
    server, tmp_path, monkeypatch, archive, year, frequency
):
    monkeypatch.setattr(_vintages, "date", SimpleNamespace(today=lambda: date(2031, 2, 1)))
    names = [f"{year}-09", f"{year}-10"]
    content = build_zip({f"directory/{name}.csv": build_vintage_file(name) for name in names})
    server.pages = {f"{FRED_DIRECTORY}/{archive}": content}
    for name in names:
        last = fetch_fred_md(name, frequency=frequency).levels.index[-1]
        assert last.to_period("M") + 1 == pd.Period(name)
        server.pages.clear()
    assert read_directory(tmp_path / "cache") == {archive: content}


def test_revision_replaces_missing_vintage(server):
    server.pages[f"{FRED_DIRECTORY}/monthly/2026-rev-08-md.csv"] = build_vintage_file(
        "2026-08"
    ).encode()
    for _ in range(2):
        assert fetch_fred_md("2026-08").levels.iloc[0, 0] == 2026
        server.pages.clear()


@pytest.mark.parametrize("page", ["/all.zip", "/download?id=7"])
def test_archive_is_recognized_by_content(server, page):
    server.pages[page] = build_zip(
        {f"{n}.csv": build_vintage_file(n) for n in ("2019-09", "2020-09")}
    )
    assert fetch_fred_md("2019-09", url=server.url + page).levels.iloc[0, 0] == 2019
    assert fetch_fred_md("2020-09").levels.iloc[0, 0] == 2020


def test_missing_vintage_error_lists_urls(tmp_path):
    with pytest.raises(DownloadError, match=r"to-2025-12.zip: .*404.*2019-09-md.csv: .*404"):
        fetch_fred_md("2019-09")
    assert read_directory(tmp_path / "cache") == {}


def test_user_cache_is_default_directory(server, tmp_path, monkeypatch):
    monkeypatch.delenv("SKHETFA_DATA")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    fetch_fred_md("mine", frequency="quarterly", url=f"{server.url}/quarterly")
    assert read_directory(tmp_path / "skhetfa") == {"fred_qd_mine.csv": QUARTERLY}


def test_concurrent_fetches(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert {frame.iloc[0, 0] for frame in pool.map(fetch_french, ["Industries"] * 4)} == {0.56}
    assert read_directory(tmp_path / "cache") == {"Industries_CSV.zip": ZIP}


@pytest.mark.parametrize(
    ("fetch", "page", "cause"),
    [
        (fetch_french, "/html", "web page"),
        (fetch_french, "/half", "cut off"),
        (fetch_french, "/no-footer", "footer is missing"),
        (fetch_french, "/absent", "404"),
        (fetch_fred_md, "/html", "web page"),
        (fetch_fred_md, "/cut", "cut off"),
        (fetch_fred_md, "/unannounced", "ends in 1950-02, so it is cut off"),
        (fetch_fred_md, "/later", "ends in 1970-02.*another vintage"),
        (fetch_fred_md, "/quarterly", "not monthly"),
        (fetch_fred_md, "/stall", "timed out"),
    ],
)
def test_failed_download_raises_and_leaves_cache_empty(
    server, tmp_path, monkeypatch, fetch, page, cause
):
    if page == "/stall":
        monkeypatch.setattr(_download, "_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(DownloadError, match=f"{server.url}{page}.*{cause}.*manually") as error_info:
        fetch("1960-03", url=server.url + page)
    assert f"save it as {tmp_path / 'cache'}" in str(error_info.value)
    assert read_directory(tmp_path / "cache") == {}


def test_connection_refused(tmp_path):
    with socket.socket() as unlistened:  # bound, so that the port is ours, but not listening
        unlistened.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistened.getsockname()[1]}/x.zip"
        with pytest.raises(DownloadError, match=rf"{url}.*Industries_CSV\.zip$"):
            fetch_french("Industries", url=url)
    assert read_directory(tmp_path / "cache") == {}


def test_download_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(_files, "MAX_FILE_BYTES", 50)
    with pytest.raises(DownloadError, match="past the limit of 50"):
        fetch_french("Industries")
    assert read_directory(tmp_path / "cache") == {}


def test_unwritable_cache_fails_before_download(server, tmp_path):
    (tmp_path / "cache").write_text("a file, not a directory")
    with pytest.raises(DownloadError, match="data_home="):
        fetch_french("Industries")
    assert server.requests == []


@pytest.mark.parametrize("fetch", [fetch_french, fetch_fred_md])
@pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "C:x", "..", "", "x?y", "x\n"])
def test_path_traversal_is_rejected(server, tmp_path, fetch, name):
    with pytest.raises(ValueError, match="letters, digits"):
        fetch(name, url=server.url + ZIP_PATH)
    assert server.requests == []
    assert list(tmp_path.iterdir()) == []


def test_invalid_parameters(server, tmp_path):
    with pytest.raises(TypeError, match="vintage must be a string"):
        fetch_fred_md(2026)
    with pytest.raises(ValueError, match=r"year and month.*stale"):
        fetch_fred_md("current")
    with pytest.raises(ValueError, match="'monthly', 'quarterly'"):
        fetch_fred_md("1960-03", frequency="Q")
    with pytest.raises(ValueError, match="url must start with"):
        fetch_french("Industries", url=str(tmp_path / "x.zip"))
    assert server.requests == []


def test_plain_csv_is_recognized_by_content(server):
    server.pages = {"/french.zip": FRENCH.encode(), "/fred.zip": FRED.encode()}
    assert fetch_french("Industries", url=f"{server.url}/french.zip").iloc[0, 0] == 0.56
    assert fetch_fred_md("1960-03", url=f"{server.url}/fred.zip").levels.iloc[0, 0] == 2289.8


def test_partial_content_is_rejected(server, tmp_path):
    server.statuses = [206]
    with pytest.raises(DownloadError, match="status 206"):
        fetch_french("Industries")
    assert read_directory(tmp_path / "cache") == {}


def test_busy_server_is_retried_a_bounded_number_of_times(server, monkeypatch):
    delays = []
    monkeypatch.setattr(_download, "time", SimpleNamespace(sleep=delays.append))
    server.statuses = [503, 429]
    assert fetch_french("Industries").iloc[0, 0] == 0.56
    assert delays == [1, 7]
    server.statuses = [503] * 4
    with pytest.raises(DownloadError, match="503"):
        fetch_fred_md("1960-03", url=f"{server.url}/later")
    assert server.statuses == [503]
