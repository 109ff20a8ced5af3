"""A file as it is while Excel, a virus scanner or a sync client has it open."""

import errno
import os
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

_GENERIC_READ, _SHARE_READ, _OPEN_EXISTING = 0x80000000, 1, 3


@contextmanager
def held(path, seconds=None, *, readable=False):
    """Hold `path` until the block ends, or for `seconds`.

    On Windows it is really held. Other systems have no such thing, so there the calls of this
    process fail as they do on a Windows share.
    """
    with ExitStack() as stack:
        released = threading.Event()
        if os.name == "nt":
            import _winapi

            sharing = _SHARE_READ if readable else 0
            handle = _winapi.CreateFile(str(path), _GENERIC_READ, sharing, 0, _OPEN_EXISTING, 0, 0)
        else:
            for name in ["replace", "rename", "unlink", *["open"] * (not readable)]:
                busy = _busy(getattr(Path, name), path, released)
                stack.enter_context(mock.patch.object(Path, name, busy))

        def release():
            released.wait(seconds)
            released.set()
            if os.name == "nt":
                _winapi.CloseHandle(handle)

        (thread := threading.Thread(target=release)).start()
        stack.callback(thread.join)
        stack.callback(released.set)
        yield


def _busy(method, path, released):
    def call(*arguments, **options):
        if path in arguments and not released.is_set():
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY), str(path))
        return method(*arguments, **options)

    return call
