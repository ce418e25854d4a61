"""Killing a process before each of its calls into the system, in turn."""

import itertools
import os
import shutil
import signal
import sys
import warnings

from mcpprobe.evidence import root as root_module
from mcpprobe.evidence.root import Root
from mcpprobe.evidence.store import matrix, writer


def killed_at(point, work, modules):
    """Does `work` in a child that is killed before the point-th call into the system."""
    files = {module.__file__ for module in modules}
    effects = {"write", "writelines", "truncate", "open", "mkdir", "rename", "replace", "unlink"}
    effects |= {"flush", "acquire", "release", "close"}
    calls = itertools.count()

    def watch(frame, event, function):
        if event == "call":
            name, caller = frame.f_code.co_name, frame.f_back
        elif event == "c_call":
            name, caller = function.__name__, frame
        else:
            return
        if name in effects and caller.f_code.co_filename in files and next(calls) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            sys.setprofile(watch)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def after_each_kill(start, folder, work, modules=(writer, matrix, root_module)):
    for point in itertools.count():
        root = Root(shutil.copytree(start.path, folder / str(point)))
        if not killed_at(point, lambda root=root: work(root), modules):
            assert point > 5
            return
        yield root
