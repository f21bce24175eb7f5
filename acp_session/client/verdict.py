"""Whether a turn that is over succeeded, and the error if it did not."""

from acp_session.client.conversation import Conversation
from acp_session.client.progress import Drifted, Progress
from acp_session.errors import (
    AgentError,
    AgentExitedError,
    ProtocolError,
    SignInRequiredError,
    TurnError,
)
from acp_session.transport.witness import LONGEST_QUOTE, Witness
from acp_session.values.reply import Reply


def problem_of(turn: Progress, witness: Witness) -> Exception | str | None:
    """What went wrong first: an exception, or the agent's own words."""
    if turn.failure:
        return turn.failure
    if turn.cancelled:
        # After our cancel an error answer means "cancelled", but a lost agent is still lost.
        return turn.error if isinstance(turn.error, AgentExitedError | ProtocolError) else None
    if turn.error or not turn.marked_failed:
        return turn.error
    said = witness.secrets.mask(turn.text.whole()).strip()[-LONGEST_QUOTE:]
    return f"{witness.agent} reported a system error: {said or 'it gave no reason'}"


def error_for(problem: Exception | str, reply: Reply, conversation: Conversation) -> Exception:
    """The caller's own exception, and a request for sign-in, stay as they are."""
    if isinstance(problem, SignInRequiredError) or not isinstance(
        problem, str | Drifted | AgentError
    ):
        return problem
    witness, tracker = conversation.channel.witness, conversation.tracker
    cause = problem if isinstance(problem, AgentError) else None
    drifted = isinstance(problem, Drifted)
    first, _, rest = str(problem).partition("\n") if cause else (str(problem), "", "")
    headline = f"The turn drifted: {first}." if drifted else f"The turn failed: {first}"
    error = TurnError(
        f"{headline}\nPassed to {witness.agent}: {tracker.describe()}.\n{rest}".rstrip(),
        reply=Reply.model_validate(witness.secrets.mask_json(reply.model_dump())),
        record=conversation.journal.record(),
        drifted=drifted,
        cause=cause,
    )
    error.__cause__ = cause
    return error
