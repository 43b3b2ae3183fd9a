"""Ends by Ctrl-C in a loop without calls."""

import signal

from harness import warm


def spin(limit):
    for _ in range(limit):
        pass


def press_ctrl_c(number, frame):
    if frame.f_code is spin.__code__ and "_" in frame.f_locals:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.raise_signal(signal.SIGINT)


warm(lambda: spin(20), spin.__code__)
signal.signal(signal.SIGALRM, press_ctrl_c)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
spin(1 << 50)
