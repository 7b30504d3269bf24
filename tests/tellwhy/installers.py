"""Install Tellwhy outside the checkout, as a user would."""

import os
import subprocess
import sys

from tests.prerequisites import ROOT


def run_uv(*arguments, **options):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True, **options)


def install_tool(tellwhy, source):
    """Run the README's command. The new environment has the runtime dependencies and no extra."""
    directories = {"UV_TOOL_DIR": str(tellwhy.directory / "tools"), "UV_TOOL_BIN_DIR": str(tellwhy.directory / "bin")}
    constraints = ["--constraints", ROOT / "requirements.txt"]
    run_uv("tool", "install", "--python", "3.14", *constraints, source, env=os.environ | directories)
    tellwhy.command = [tellwhy.directory / "bin" / "tellwhy"]
    tellwhy.env.pop("PYTHONPATH", None)
