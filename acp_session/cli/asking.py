"""Puts an agent's questions to the person at the terminal."""

import json
import os
import sys
from contextlib import suppress
from typing import Any

import anyio

from acp_session.cli.terminal import say, write
from acp_session.protocol.base import Json, object_or_empty, objects
from acp_session.protocol.questions import Question

_LONGEST_LINE = 65536
_BOOLEANS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def has_a_person() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


class Asker:
    """An `on_question` that asks one question at a time."""

    def __init__(self) -> None:
        self._asking = anyio.Lock()
        self._late_answers: list[str] | None = None

    async def __call__(self, question: Question) -> Json | None:
        async with self._asking:
            answers = await _ask(question)
            if answers is None or self._late_answers is None:
                return answers
            self._late_answers.append(f"> {question.message}\n\n{json.dumps(answers)}")
        # The turn has ended, so answering now would make the agent work with nobody reading its
        # output. The answers go in the next prompt instead, and this request stays open until the
        # session closes.
        await anyio.sleep_forever()
        return None

    async def late_answers(self) -> str:
        """Waits out the questions that a turn has left open. Their answers are the next prompt."""
        self._late_answers = []
        async with self._asking:
            late, self._late_answers = self._late_answers, None
        return "\n\n".join(late)


async def _ask(question: Question) -> Json | None:
    say(f"\nThe agent asks: {question.message}\n(Enter skips a field, and Ctrl-D declines.)")
    fields = object_or_empty(question.requested_schema.get("properties"))
    with suppress(EOFError):
        while True:
            answers = {name: await _field(name, object_or_empty(f)) for name, f in fields.items()}
            answers = {name: answer for name, answer in answers.items() if answer is not None}
            if not fields and _BOOLEANS.get((await _line("Agree? [y/N]")).lower()) is not True:
                return None
            if not (problem := question.problem_with(answers)):
                return answers if answers or not fields else None
            say(f"That does not fit: {problem}.")
    return None


async def _field(name: str, field: Json) -> Any:
    choices = _choices(object_or_empty(field.get("items")) or field)
    for number, (_, title) in enumerate(choices, 1):
        say(f"  {number}. {title}")
    kind = field.get("type")
    hint = " (y/n)" if kind == "boolean" else " (with commas)" if kind == "array" else ""
    if not (typed := await _line(f"{field.get('title') or name}{hint}:")):
        return field.get("default")
    by_number = {str(number): value for number, (value, _) in enumerate(choices, 1)}
    if kind == "array":
        return [by_number.get(part.strip(), part.strip()) for part in typed.split(",")]
    if kind in ("number", "integer"):
        with suppress(ValueError):
            return json.loads(typed)
    return _BOOLEANS.get(typed.lower(), typed) if kind == "boolean" else by_number.get(typed, typed)


def _choices(field: Json) -> list[tuple[Any, str]]:
    titled = objects(field.get("oneOf") or field.get("anyOf"))
    plain = field["enum"] if isinstance(field.get("enum"), list) else []
    return [(c.get("const"), str(c.get("title") or c.get("const"))) for c in titled] or [
        (value, str(value)) for value in plain
    ]


async def _line(label: str) -> str:
    """Not `input()`, which a cancelled turn could not interrupt."""
    write(f"{label} ", sys.stderr)
    await anyio.wait_readable(sys.stdin.fileno())
    if not (typed := os.read(sys.stdin.fileno(), _LONGEST_LINE)):
        raise EOFError
    return typed.decode(sys.stdin.encoding, "replace").strip()
