import sys

import pytest

from loopfuse.sdk.discovery import Plugins

PLUGIN = """
from loopfuse.sdk import Channel, Rooms, Settings

class Plugin(Channel):
    settings = Settings
    rooms = Rooms(key="lofts")

    def transport(self, account):
        raise NotImplementedError
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package with one channel, as pip would lay it out."""
    packages = []

    def install(package, source=PLUGIN):
        metadata = tmp_path / f"{package}-1.2.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n")
        (metadata / "entry_points.txt").write_text(f"[loopfuse.channels]\npigeon = {package}:Plugin\n")
        (tmp_path / f"{package}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        packages.append(package)

    yield install
    for package in packages:
        sys.modules.pop(package, None)


def test_another_package_adds_a_channel_that_is_imported_only_when_asked_for(install):
    install("loft")
    plugins = Plugins()
    assert {"local", "pigeon"} <= set(plugins.names())
    assert plugins.shape("local").open_by_default
    assert "loft" not in sys.modules

    plugin = plugins.get("pigeon")
    assert (plugin.package, plugin.version, plugin.problem) == ("loft", "1.2", None)
    assert plugins.shape("pigeon").rooms.key == "lofts"


def test_a_missing_extra_gives_the_install_command_and_still_has_a_shape(install):
    install("loft", PLUGIN + "    requires = ('absent_library.client',)\n    extra = 'birds'\n")
    plugins = Plugins()
    assert plugins.problem("pigeon").endswith('pip install "loft[birds]"')
    assert plugins.shape("pigeon").rooms.key == "lofts"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_library", "absent_library"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("Plugin = 3", "subclass of loopfuse.sdk.Channel"),
        (PLUGIN.replace("def transport", "def other"), "transport"),
        (PLUGIN.replace("settings = Settings", ""), "`settings`"),
        (PLUGIN + "    rooms = 'lofts'\n", "`rooms`"),
        (PLUGIN + "    requires = 'birds'\n", "`requires`"),
    ],
)
def test_a_broken_plugin_is_explained_and_the_others_work(install, source, cause):
    install("loft", source)
    plugins = Plugins()
    assert cause in plugins.problem("pigeon")
    assert plugins.shape("pigeon") is None
    assert plugins.problem("local") is None


def test_two_packages_that_claim_one_name_are_both_refused(install):
    install("loft")
    install("coop")
    assert "coop and loft" in Plugins().problem("pigeon")
    assert not {"coop", "loft"} & sys.modules.keys()


def test_a_channel_with_no_plugin_is_reported():
    assert Plugins().shape("pigeon") is None
    assert "no plugin" in Plugins().problem("pigeon")
