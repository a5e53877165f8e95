import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which a fresh wheel is unpacked, as pip would."""
    folder = tmp_path_factory.mktemp("wheel")
    [wheel] = WheelBuilder(str(CHECKOUT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def python(site, *arguments):
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONUTF8": "1"}
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=site.parent, env=environment, encoding="utf-8"
    )


def test_the_wheel_runs_the_demo_outside_the_checkout(site):
    assert Path(python(site, "-c", "import loopfuse; print(loopfuse.__file__)")).is_relative_to(site)
    assert "Loop stopped" in python(site, "-m", "loopfuse", "demo", "--fast")


def test_the_wheel_holds_the_package_its_types_and_its_licence(site):
    [metadata] = site.glob("*.dist-info")
    assert {path.name for path in site.iterdir()} == {"loopfuse", metadata.name}
    assert (site / "loopfuse/py.typed").exists()
    assert (metadata / "licenses/LICENSE").exists()


def test_the_wheel_holds_every_file_of_the_page(site):
    def page_files(root):
        return {file.name: file.read_bytes() for file in (root / "loopfuse/gateway/page/static").iterdir()}

    assert "index.html" in page_files(site)
    assert page_files(site) == page_files(CHECKOUT)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import loopfuse, loopfuse.cli", {"pydantic", "aiohttp", "nio", "json5"}),
        ("import loopfuse; loopfuse.Guard({'channels': {'matrix': {}}})", {"aiohttp", "nio"}),
    ],
)
def test_heavy_libraries_load_only_when_used(site, code, unwanted):
    loaded = set(python(site, "-c", f"{code}; import sys; print(*sys.modules)").split())
    assert "loopfuse" in loaded
    assert not loaded & unwanted
