"""The steps of a stand-in's turn."""

import re
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, get_args

from acp_session.dialects.demo import BUSY_METHOD
from acp_session.dialects.signs import Covered, Logged
from acp_session.dialects.testimony import testimony
from acp_session.errors import ConfigurationError
from acp_session.protocol.answers import SIGN_IN_REQUIRED
from acp_session.protocol.base import Json, dig
from acp_session.protocol.permissions import PERMISSION_METHOD
from acp_session.protocol.questions import QUESTION_METHOD
from acp_session.transport.rpc import INTERNAL_ERROR
from acp_session.values.reply import FailureReason

Playing = Generator[Json | None, Any, None]
"""Yields each message to send, and is given the answer to a request. `None` waits to be steered."""


class Refusal(Exception):
    """A JSON-RPC error, as its code, its message and any data."""


@dataclass
class ScriptedTurn:
    """What a turn's steps may use and add to. `change` sets options, and returns them all."""

    session_id: str
    settings: Logged
    change: Callable[[Json], list[Json]]
    answers: list[Any]
    prompt_id: Any
    """It is `None` once the prompt has been answered."""
    result: Json = field(default_factory=lambda: {"stopReason": "end_turn"})
    last_words: list[Covered] = field(default_factory=list)
    subagent: str | None = None
    reports: list[Json] = field(default_factory=list)

    def go_to_the_background(self) -> Iterator[Json]:
        self.subagent = str(uuid.uuid4())
        yield self.message(BUSY_METHOD, busy=True)
        yield self._subagent_is("running")
        yield testimony(self.session_id, [self.settings._replace(subagent=self.subagent)])
        id, self.prompt_id = self.prompt_id, None
        yield {"id": id, "result": self.result}

    def end(self, answer: Json) -> Iterator[Json]:
        if self.subagent and "error" in answer:
            raise AssertionError("The script fails a prompt that in_background() has answered.")
        for word in self.last_words:
            yield testimony(self.session_id, [word])
        if self.subagent is None:
            yield {"id": self.prompt_id, **answer}
            return
        yield self._subagent_is("idle")
        # Only a report that follows a sub-agent's end is known to hold all of its cost.
        yield from self.reports[-1:]
        yield self.message(BUSY_METHOD, busy=False)

    def _subagent_is(self, state: str) -> Json:
        return self.update("subagent_update", sessionId=self.subagent, state={"state": state})

    def update(self, kind: str, /, **fields: Any) -> Json:
        return self.message("session/update", update={"sessionUpdate": kind, **fields})

    def request(self, method: str, /, **params: Any) -> Json:
        return {"id": str(uuid.uuid4()), **self.message(method, **params)}

    def message(self, method: str, /, **params: Any) -> Json:
        return {"method": method, "params": {"sessionId": self.session_id, **params}}


class Step(NamedTuple):
    """One thing that a stand-in does in a turn. Its class methods make them."""

    play: Callable[[ScriptedTurn], Playing]

    @classmethod
    def say(cls, text: str) -> Self:
        """Streams text, word by word."""
        return cls(lambda turn: _stream(turn, "agent_message_chunk", text))

    @classmethod
    def think(cls, text: str) -> Self:
        """Streams reasoning, which is no part of the reply."""
        return cls(lambda turn: _stream(turn, "agent_thought_chunk", text))

    @classmethod
    def call_tool(cls, title: str, *, kind: str = "other", asks: bool = False) -> Self:
        """Runs a tool. If it `asks` permission first, whether it got that goes in `answers`."""

        def play(turn: ScriptedTurn) -> Playing:
            call, allowed = {"toolCallId": str(uuid.uuid4())}, True
            yield turn.update("tool_call", **call, title=title, kind=kind, status="pending")
            if asks:
                options = [
                    {"optionId": k, "name": k, "kind": k} for k in ("allow_once", "reject_once")
                ]
                answer = yield turn.request(PERMISSION_METHOD, toolCall=call, options=options)
                allowed = dig(answer, "result", "outcome", "optionId") == "allow_once"
                turn.answers.append(allowed)
            yield turn.update(
                "tool_call_update", **call, status="completed" if allowed else "failed"
            )

        return cls(play)

    @classmethod
    def ask(cls, message: str, choices: Sequence[str] = ()) -> Self:
        """Asks a question with the one field `answer`. That, or `None`, goes in `answers`."""
        titled = {"oneOf": [{"const": choice, "title": choice} for choice in choices]}
        answer = {"type": "string", "title": "Answer", **(titled if choices else {})}
        schema = {"type": "object", "properties": {"answer": answer}, "required": ["answer"]}

        def play(turn: ScriptedTurn) -> Playing:
            got = yield turn.request(
                QUESTION_METHOD, mode="form", message=message, requestedSchema=schema
            )
            turn.answers.append(dig(got, "result", "content", "answer"))

        return cls(play)

    @classmethod
    def report_usage(
        cls, input_tokens: int, output_tokens: int, *, cost: float | None = None
    ) -> Self:
        """Reports the turn's tokens, and the conversation's `cost` so far, in US dollars."""
        total = input_tokens + output_tokens
        priced = {} if cost is None else {"cost": {"amount": cost, "currency": "USD"}}

        def play(turn: ScriptedTurn) -> Playing:
            counts = {"inputTokens": input_tokens, "outputTokens": output_tokens}
            turn.result["usage"] = counts | {"totalTokens": total}
            size = max(total, 200_000)
            turn.reports.append(turn.update("usage_update", used=total, size=size, **priced))
            yield turn.reports[-1]

        return cls(play)

    @classmethod
    def stall(cls) -> Self:
        """Is silent until the turn is cancelled or steered. Steered text goes in `answers`."""

        def play(turn: ScriptedTurn) -> Playing:
            yield None

        return cls(play)

    @classmethod
    def drift(cls, *, model: str | None = None, effort: str | None = None) -> Self:
        """Moves to another model or effort that it offers, and reports that."""
        changes = {name: to for name, to in (("model", model), ("effort", effort)) if to}

        def play(turn: ScriptedTurn) -> Playing:
            yield turn.update("config_option_update", configOptions=turn.change(changes))

        return cls(play)

    @classmethod
    def in_background(cls, *steps: "Step") -> Self:
        """Starts a sub-agent and answers the prompt. These steps and any later ones then follow."""

        def play(turn: ScriptedTurn) -> Playing:
            if turn.subagent is None:
                yield from turn.go_to_the_background()
            for step in steps:
                yield from step.play(turn)

        return cls(play)

    @classmethod
    def run_on(cls, *, model: str | None = None, effort: str | None = None) -> Self:
        """Makes a request on another model or effort, which only its witness tells of."""

        def play(turn: ScriptedTurn) -> Playing:
            usual = turn.settings
            yield testimony(turn.session_id, [Logged(model or usual.model, effort or usual.effort)])

        return cls(play)

    @classmethod
    def lose_log(cls) -> Self:
        """Leaves the turn unproven."""

        def play(turn: ScriptedTurn) -> Playing:
            turn.last_words.append(Covered("The script has the stand-in lose its log."))
            yield from ()

        return cls(play)

    @classmethod
    def fail(
        cls, reason: FailureReason | Literal["sign_in"], *, retry_after: float | None = None
    ) -> Self:
        """Ends the turn with a `TurnError` of this reason, or with `SignInRequiredError`."""
        if reason not in (reasons := (*get_args(FailureReason), "sign_in")):
            raise ConfigurationError(f'"{reason}" is no reason. They are: {", ".join(reasons)}.')
        code = SIGN_IN_REQUIRED if reason == "sign_in" else INTERNAL_ERROR

        def play(turn: ScriptedTurn) -> Playing:
            raise Refusal(
                code, "The script fails here.", {"reason": reason, "retryAfter": retry_after}
            )

        return cls(play)

    @classmethod
    def die(cls) -> Self:
        """Exits in the middle of the turn."""

        def play(turn: ScriptedTurn) -> Playing:
            raise AssertionError("The script has the stand-in die here.")

        return cls(play)


def _stream(turn: ScriptedTurn, kind: str, text: str) -> Playing:
    for word in re.findall(r"\S+\s*|\s+", text):
        yield turn.update(kind, content={"type": "text", "text": word})
