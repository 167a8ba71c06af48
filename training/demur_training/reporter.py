"""How long work tells its user what is happening."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track
from rich.text import Text

Step = TypeVar("Step")


class Reporter:
    """Writes notes, warnings and progress to stderr. Users' text is never read as markup.

    Nothing is said twice, as it would be of a file that is read for two models.
    """

    def __init__(self, *, quiet: bool = False) -> None:
        self.console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self._said: set[str] = set()

    def note(self, message: str) -> None:
        self._say(Text(message))

    def warn(self, message: str) -> None:
        self._say(Text.assemble(("Warning: ", "yellow"), message))

    def progress(self, steps: Sequence[Step], title: str) -> Iterator[Step]:
        """A bar on a terminal, and a line in a log."""
        if self.console.is_terminal and not self.console.quiet:
            yield from track(steps, title, console=self.console, transient=True)
        else:
            self.note(f"{title}…")
            yield from steps

    def _say(self, text: Text) -> None:
        if text.plain not in self._said:
            self._said.add(text.plain)
            self.console.print(text, soft_wrap=True)
