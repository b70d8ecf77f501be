"""The download cache: one flat directory of the publishers' files, unchanged."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from skhetfa.datasets._files import ZIP_SIGNATURES, read_bounded
from skhetfa.exceptions import DownloadError

DataHome = str | os.PathLike[str] | None

_TIMEOUT_SECONDS = 30
_RETRY_STATUSES = (429, 503)  # too many requests, service unavailable
_RETRY_DELAYS_SECONDS = (1, 4)  # before each retry, unless the server sends Retry-After


def check_dataset_name(name: str, parameter: str, example: str) -> None:
    """Reject a name that could escape the cache directory or change the meaning of a URL."""
    if not isinstance(name, str):
        raise TypeError(f"{parameter} must be a string such as {example!r}; got {name!r}.")
    if not re.fullmatch(r"\w[\w.-]{0,150}", name, re.A):
        raise ValueError(
            f"{parameter} must be made of letters, digits, '_', '-' and '.', such as "
            f"{example!r}; got {name!r}. Pass a path to the reader, or a URL as url=."
        )


def list_cached_files(data_home: DataHome) -> dict[str, Path]:
    """Map the lower-case names of the cached files to their paths."""
    paths = sorted(_resolve_cache_directory(data_home).glob("*"))
    return {path.name.lower(): path for path in paths}


def download_to_cache(
    file_names: Mapping[str, str], data_home: DataHome, validate: Callable[[Path], object]
) -> Path:
    """Cache the first download that `validate` accepts, atomically, and return its path.

    `file_names` maps each URL to its file name in the cache. A zip gets the suffix ``.zip``.
    """
    from http.client import HTTPException
    from urllib.error import HTTPError

    cache_directory, failures = _resolve_cache_directory(data_home), []
    for url, file_name in file_names.items():
        if not re.match(r"https?://", url, re.I):
            raise ValueError(f"url must start with https:// or http://; got {url!r}.")
        try:
            cache_directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".download-", dir=cache_directory) as staging:
                content = _download_with_retries(url)
                path = Path(staging, file_name)
                if content.startswith(ZIP_SIGNATURES):
                    path = path.with_suffix(".zip")
                path.write_bytes(content)
                validate(path)
                return path.replace(cache_directory / path.name)
        except (OSError, HTTPException, ValueError) as error:
            cause = re.sub(r"^Cannot read .*?[.] ", "", str(error)).rstrip(".")
            failures.append(f"{url}: {cause}")
            is_busy = isinstance(error, HTTPError) and error.code in _RETRY_STATUSES
            if is_busy or not isinstance(error, HTTPError | ValueError):
                break  # the other URLs have the same host
    path = cache_directory / min(file_names.values(), key=len)  # the file, not its archive
    raise DownloadError(
        f"{path.name} is not in {cache_directory}, and could not be saved there from "
        f"{'; nor from '.join(failures)}. Check the name, pass another url= or data_home=, "
        f"or download the file manually and save it as {path}"
    )


def _resolve_cache_directory(data_home: DataHome) -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache"
    directory = data_home or os.environ.get("SKHETFA_DATA") or Path(user_cache, "skhetfa")
    return Path(directory).expanduser()


def _download_with_retries(url: str) -> bytes:
    from urllib.error import HTTPError

    for default_delay in _RETRY_DELAYS_SECONDS:
        try:
            return _download(url)
        except HTTPError as error:
            retry_after = error.headers.get("Retry-After", "")
            delay = int(retry_after) if retry_after.isdecimal() else default_delay
            if error.code not in _RETRY_STATUSES or delay > _TIMEOUT_SECONDS:
                raise
            time.sleep(delay)
    return _download(url)


def _download(url: str) -> bytes:
    # scikit-learn's fetch_file has neither a timeout nor a size limit.
    from urllib.error import HTTPError
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            if response.status == 206:
                raise OSError("the server sent only part of the file (HTTP status 206)")
            content = read_bounded(response)
            if response.length:  # the remainder of Content-Length
                raise OSError(f"the download was cut off after {len(content):,} bytes")
    except HTTPError as error:
        error.close()
        raise
    return content
