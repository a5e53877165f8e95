"""How the demo looks. It fits a terminal of 80 columns."""

from __future__ import annotations

from collections import defaultdict
from itertools import cycle

from rich.console import Console
from rich.text import Text

from loopfuse.core.status import Exchange
from loopfuse.core.verdict import Verdict

_NAME_WIDTH = 10
_TEXT_WIDTH = 54


class Screen:
    def __init__(self) -> None:
        self._console = Console(highlight=False)
        self._bot_colours: defaultdict[str, str] = defaultdict(cycle(("cyan", "magenta")).__next__)

    def opening(self) -> None:
        self._print((" loopfuse ", "bold reverse"), ("  a fuse for chat bots", "dim"))

    def title(self, title: str, detail: str) -> None:
        self._print()
        self._print((title, "bold"), (f"  {detail}", "dim"))

    def line(self, sender: str, to: str, text: str, *, from_bot: bool, fuse: Exchange | None = None) -> None:
        colour = self._bot_colours[sender] if from_bot else "green"
        said = Text.assemble((f"@{to} ", "dim"), (text, "dim strike" if fuse and fuse.stopped else ""))
        if fuse is not None:
            said.pad_right(_TEXT_WIDTH - said.cell_len)
            said.append_text(_meter(fuse))
        self._print((f"{sender:>{_NAME_WIDTH}}", f"bold {colour}"), "  ", said)

    def blown(self, sender: str, receiver: str, verdict: Verdict) -> None:
        how_long = f" for {verdict.retry_after:g} s" if verdict.retry_after else " until a person speaks"
        self._print()
        self._print(
            (f"{'FUSE BLOWN':^{_NAME_WIDTH + 2}}", "bold reverse red"),
            (f" Loop stopped: {receiver} will not answer {sender}{how_long}.", "bold"),
        )
        self._print(" " * (_NAME_WIDTH + 3), (verdict.reason.explanation, "dim"))

    def conclusion(self, text: str) -> None:
        self._print()
        self._print(("✓ ", "bold green"), text)

    def closing(self) -> None:
        self._print(("  Run your own bots: ", "dim"), ("loopfuse run CONFIG", "bold"))

    def invitation(self, link: str) -> None:
        self.title("The demo's bots are talking", "open this link to watch, and to release a loop")
        self._print()
        # Unbroken, or it could not be clicked or pasted.
        self._console.print(Text(f"  {link}", "bold cyan"), soft_wrap=True)
        self._print()
        self._print(("  It signs you in, and works only on this machine. Ctrl-C stops the demo.", "dim"))

    def _print(self, *pieces: str | Text | tuple[str, str]) -> None:
        self._console.print(Text.assemble(*pieces))


def _meter(fuse: Exchange) -> Text:
    if fuse.stopped:
        return Text("━━╳━━ stopped", "bold red")
    colour = "green" if fuse.used <= fuse.limit / 2 else "yellow" if fuse.used < fuse.limit else "red"
    burnt, left = "━" * fuse.used, "┄" * (fuse.limit - fuse.used)
    return Text.assemble((burnt, colour), (f"{left} {fuse.used}/{fuse.limit}", "dim"))
