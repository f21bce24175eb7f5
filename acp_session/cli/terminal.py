"""Everything that reaches the screen. An agent's text stays text: no escape, and no markup."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.console import Console

_ESCAPES_AND_CONTROLS = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)


def plain(text: str) -> str:
    """Removes terminal escapes and control characters.

    An escape that is split across two chunks is harmless too, since its ESC character is removed.
    """
    return _ESCAPES_AND_CONTROLS.sub("", text)


def write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(plain(text).encode(encoding, "replace").decode(encoding))
    stream.flush()


def say(text: str) -> None:
    write(f"{text}\n", sys.stderr)


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], stream: TextIO) -> None:
    """Cells wrap to the terminal's width. Into a pipe each row is one line, for grep."""
    cells = [[" ".join(plain(cell).split()) for cell in row] for row in (headings, *rows)]
    if not stream.isatty():
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        write("".join(f"{line}\n" for line in lines), stream)
        return

    from rich.table import Column, Table
    from rich.text import Text

    # The first column holds what is copied into the next command, so it is the last to wrap.
    console, columns = _console(stream), [Column(text, overflow="fold") for text in headings]
    columns[0].no_wrap = max(len(row[0]) for row in cells) <= console.width // 2
    drawn = Table(*columns, box=None, pad_edge=False)
    for row in cells[1:]:
        drawn.add_row(*map(Text, row))
    console.print(drawn)


@contextmanager
def activity(agent: str) -> Iterator[tuple[Callable[[str], None], Callable[[int, int], None]]]:
    """A spinner on a terminal's stderr. Gives functions that name the step, and show a bar."""
    if not sys.stderr.isatty():
        yield (lambda _: None), (lambda *_: None)
        return

    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

    label = TextColumn("{task.description}", markup=False)
    with Progress(
        SpinnerColumn(), label, console=_console(sys.stderr), transient=True, redirect_stdout=False
    ) as progress:
        task = progress.add_task(plain(agent), total=None)

        def name_step(step: str) -> None:
            progress.update(task, description=plain(f"{agent}: {step}"))

        def show_count(done: int, total: int) -> None:
            progress.columns = (*progress.columns[:2], BarColumn(), MofNCompleteColumn())
            progress.update(task, completed=done, total=total)

        yield name_step, show_count


def _console(stream: TextIO) -> "Console":
    from rich.console import Console

    return Console(file=stream, markup=False, emoji=False, highlight=False)
