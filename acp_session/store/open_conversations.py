"""Keeps one conversation from being open twice on a host, where one side's turns would be lost.

Each open conversation locks one byte of an empty file. The kernel frees a dead process's locks at
once, and a forked child does not inherit them.
"""

import os
import sys
import threading
from contextlib import suppress

from acp_session.errors import SessionStateError

if sys.platform != "win32":
    import fcntl

_BYTES = 2**61 - 1  # a prime, so that every character of an id counts


class _OpenConversations:
    """A process has one, since closing any descriptor of the file would drop all its locks."""

    def __init__(self) -> None:
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def claim(self, conversation: str, *, on_the_host: bool) -> None:
        """Marks the conversation as open, or raises `SessionStateError` if it already is.

        Without `on_the_host` only this process is checked. That suits an in-process agent, whose
        conversations no other process shares, so parallel tests can replay the same one.
        """
        with self._mutex:
            if conversation in self._held or (
                on_the_host and not self._lock(conversation, take=True)
            ):
                self._close_if_unused()
                raise SessionStateError(
                    f"The conversation {conversation} is already open on this host, or its last "
                    "turns are still being saved. Close it first."
                )
            self._held.add(conversation)

    def release(self, conversation: str) -> None:
        with self._mutex:
            self._held.discard(conversation)
            if self._held and self._file is not None:
                self._lock(conversation, take=False)
            self._close_if_unused()

    def _start_afresh(self) -> None:
        self._mutex = threading.Lock()
        self._held: set[str] = set()
        self._file: int | None = None

    def _lock(self, conversation: str, *, take: bool) -> bool:
        if sys.platform == "win32":
            return True
        action = fcntl.LOCK_EX | fcntl.LOCK_NB if take else fcntl.LOCK_UN
        if self._file is None:
            # Not TMPDIR, in which two processes may differ. Without a writable /tmp, the guard
            # holds within this process only.
            with suppress(OSError):
                path = f"/tmp/acp-session-{os.getuid()}.lock"
                self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        if self._file is not None:
            byte = int.from_bytes(conversation.encode(errors="replace")) % _BYTES
            try:
                fcntl.lockf(self._file, action, 1, byte)
            except (BlockingIOError, PermissionError):
                return False
        return True

    def _close_if_unused(self) -> None:
        if self._file is not None and not self._held:
            os.close(self._file)
            self._file = None


OPEN_CONVERSATIONS = _OpenConversations()
