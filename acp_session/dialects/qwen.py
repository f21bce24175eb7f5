"""Qwen Code."""

from collections.abc import Iterable
from typing import Any

from acp_session.dialects import clouds
from acp_session.dialects.base import Dialect, Quirks
from acp_session.dialects.reasons import diagnose
from acp_session.dialects.signs import AnsweredBy, Retrying, Sign
from acp_session.protocol.base import dig, text_or_none
from acp_session.protocol.updates import Update
from acp_session.values.kinds import Kind


class Qwen(Dialect):
    """Qwen Code names each request's model. After `/model`, its options still show the old one."""

    kind = Kind(
        name="qwen",
        command=("qwen", "--acp"),
        variables=(
            *("QWEN_HOME", "DASHSCOPE_API_KEY", "BAILIAN_*_API_KEY"),
            *(*clouds.OPENAI, *clouds.ANTHROPIC),
        ),
        full_access_mode="yolo",
        settle=0,
        install="npm install -g @qwen-code/qwen-code",
    )
    quirks = Quirks(
        agent_names=("qwen-code",),
        modes=("auto", "plan", "default", "auto-edit", "yolo"),
        switch_replies={"/model": r"Model: (\S+)"},
    )

    def read_update(self, update: Update) -> Iterable[Sign]:
        if model := text_or_none(dig(update.meta, "executionLifecycle", "model")):
            yield AnsweredBy(model)

    def read_notification(self, method: str, params: Any) -> Iterable[Sign]:
        if method == "qwen/notify/session/retry-status" and dig(params, "active"):
            yield Retrying(diagnose(str(params.get("errorMessage")), params.get("statusCode")))
