"""The package as a caller gets it: installed in a new environment, outside the checkout."""

import os
import subprocess
import sys

import pytest

from tests.support.harness import ROOT
from tests.test_docs import blocks

pytestmark = pytest.mark.live
TESTING = ROOT / "docs/testing.md"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_caller_can_install_run_test_and_type_check(tmp_path, source):
    def run(program, *arguments, status=0, **env):
        done = subprocess.run(
            [tmp_path / "venv/bin" / program, *arguments],
            cwd=tmp_path,
            env=os.environ | env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    if source == "wheel":
        run("pip", "wheel", "--no-deps", ROOT)
        run("pip", "install", *tmp_path.glob("*.whl"))
    else:
        run("pip", "install", f"git+file://{ROOT}")

    assert "gpt-6.1-sol at effort high" in run(
        "acp-session", "run", "demo", "-m", "6.1 sol", "-e", "high", "hello"
    )
    assert "low, medium, high, xhigh" in run(
        "acp-session", "run", "demo", "-m", "gpt-5.5", "-e", "ultra", "hello", status=3
    )

    run("pip", "install", "pytest", "mypy")
    for name, text in zip(("review.py", "test_review.py"), blocks(TESTING, "python"), strict=False):
        (tmp_path / name).write_text(text)
    assert "ACP_SESSION_RECORD=1" in run("pytest", status=1)
    assert "passed" in run("pytest", ACP_SESSION_RECORD="1")
    assert "passed" in run("pytest")
    run("mypy", "--strict", "review.py", "test_review.py")
