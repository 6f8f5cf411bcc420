"""The package as a user gets it. Its dependencies are this environment's, so nothing is downloaded."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.cluster.servers import ROOT

pytestmark = pytest.mark.ray
OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")


def test_installed_from_a_git_url_it_is_the_wheel_and_completes_a_run_outside_the_checkout(tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("it needs git and a checkout")
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}

    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, env=plain, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    # A repository of the work tree as it is now, without what git ignores.
    repository, venv = tmp_path / "repository", tmp_path / "venv"
    run("git", "init", "--quiet", repository)
    git = ("git", f"--git-dir={repository}/.git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=Now", cwd=ROOT)
    url = f"git+{repository.as_uri()}"

    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))  # whose own .pth files are not read
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, url)
    run(venv / "bin/python", "-m", "pip", "install", "--ignore-installed", "--no-compile", *OFFLINE, url)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        built = {name: wheel.read(name) for name in wheel.namelist() if ".dist-info/" not in name}
    assert built == {name: (packages / name).read_bytes() for name in built}
    assert built.keys() == set(run(*git, "ls-files", "probid_ray").split())
    assert run(venv / "bin/python", "-c", "import probid_ray; print(probid_ray.__file__)").startswith(str(packages))

    run(venv / "bin/probid", "run", "--periods", "3", "--impressions", "1000", "--steps", "2", "--out", "out")
    summary = json.loads((tmp_path / "out/results.json").read_text())["summary"]
    assert {"pro-bid", "lp", "oracle"} <= {row["bidder"] for row in summary}
    assert "Score against budget" in (tmp_path / "out/report.html").read_text()
