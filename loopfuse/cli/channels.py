"""`loopfuse channels`."""

from loopfuse.sdk.discovery import installed


def list_channels() -> None:
    rows = [("CHANNEL", "PACKAGE", "STATUS")]
    for plugin in filter(None, map(installed.get, installed.names())):
        package = f"{plugin.package} {plugin.version}" if plugin.package else "-"
        rows.append((plugin.name, package, plugin.problem or "ready"))
    # Not a wrapping table: a status may end in a command to copy.
    name_width, package_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    for name, package, status in rows:
        print(f"{name:{name_width}}  {package:{package_width}}  {status}")
