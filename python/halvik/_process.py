"""Tells the native library about the process's main thread, its forks and its end."""

import atexit
import os
import threading

from halvik import _native


def join() -> None:
    _native.set_main_thread(threading.main_thread().ident or 0)
    _native.prepare_calls()
    atexit.register(_native.at_exit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _native.set_main_thread(threading.get_ident()))
