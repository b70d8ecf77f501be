import socket
import subprocess
import sys

import pytest

from skhetfa.datasets import fetch_french


def test_importing_everything_loads_no_extra():
    code = "import sys; from skhetfa import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "skhetfa.plot" in loaded
    assert not {"matplotlib", "arch", "skfolio", "statsmodels"} & set(loaded)


def test_a_test_without_its_file_skips_before_any_download(tmp_path):
    # The address is this machine's, under a name that the guard takes for another host.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://localhost:{closed.getsockname()[1]}/absent.zip"
        with pytest.raises(pytest.skip.Exception, match="no copy of"):
            fetch_french("absent", data_home=tmp_path, url=url)
