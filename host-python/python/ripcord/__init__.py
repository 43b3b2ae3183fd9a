"""A JIT compiler for CPython.

Run `python -m ripcord script.py`, set RIPCORD=1, or call `ripcord.enable()`.
"""

# This runs at the start of every process that is switched on, so it imports only what the
# interpreter has loaded already.
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

__all__ = ["disable", "enable", "explain", "stats"]

# How `python -m ripcord` tells the interpreter that it starts to switch on. See ripcord.pth.
_LAUNCHED = "_RIPCORD_LAUNCHED"

_OWN_JIT_IS_ON = "CPython's own JIT is on (PYTHON_JIT)"

_reasons_given: set[str] = set()


def enable() -> bool:
    """Start compiling hot code, and return whether that is possible.

    If it is not, the reason is printed on stderr, once, and the program runs as usual.
    """
    if sys._jit.is_enabled():
        _stay_off(_OWN_JIT_IS_ON)
        return False
    native = _load()
    try:
        return native is not None and bool(native.enable())
    except ValueError as error:
        _stay_off(str(error))
        return False


def disable() -> None:
    """Go back to the interpreter, until the next `enable()`."""
    if native := _load():
        native.disable()


def stats() -> dict[str, int]:
    """Return the counters, such as `functions_compiled` and `deopts`."""
    native = _load()
    return native.stats() if native else {}


def explain() -> str:
    """Return what was compiled, refused and exited, as lines of `file:line: function: event`."""
    native = _load()
    return native.explain() if native else ""


def _load() -> "ModuleType | None":
    """The native module, or None on an interpreter that cannot load it."""
    if not sys._jit.is_available():
        _stay_off("this CPython was built without its own JIT (--enable-experimental-jit)")
        return None
    try:
        from . import _native
    except (ImportError, MemoryError) as error:
        _stay_off(f"cannot load the native module: {str(error) or 'out of memory'}")
        return None
    return _native


def _stay_off(reason: str) -> None:
    if reason in _reasons_given or sys.stderr is None:
        return
    _reasons_given.add(reason)
    try:
        sys.stderr.write(f"ripcord: {reason}, so the program is interpreted\n")
    except OSError, ValueError:
        pass  # A full or closed stderr must not stop the program.


def _start() -> None:
    """Switch on as the environment asks. ripcord.pth calls this before the program starts."""
    # Taken out, so that neither the program nor its children see it.
    launched = os.environ.pop(_LAUNCHED, None)
    setting = os.environ.get("RIPCORD")
    if not launched and _is_launcher():
        return  # It is about to start the interpreter again, which would repeat any message.
    if not launched and setting != "1":
        _stay_off(f"RIPCORD must be 0 or 1, not {setting!r}")
    elif _own_jit_will_be_on():
        _stay_off(_OWN_JIT_IS_ON)
    # The variable is for the process, whose main interpreter has been served or has said why not.
    elif (native := _load()) and native.is_main_interpreter():
        enable()
        # The program has not imported it, so `faulthandler` must not list it.
        sys.modules.pop(native.__name__, None)


def _own_jit_will_be_on() -> bool:
    """CPython reads PYTHON_JIT only after the .pth files have run, so `sys._jit` cannot say yet."""
    setting = "" if sys.flags.ignore_environment else os.environ.get("PYTHON_JIT", "")
    return sys._jit.is_available() and setting[:1] not in ("", "0")


def _is_launcher() -> bool:
    """Whether this process is `python -m ripcord`, while `sys.argv[0]` is still `-m`."""
    if sys.argv[:1] != ["-m"]:
        return False
    module = sys.orig_argv[-len(sys.argv)]
    return (module.partition("m")[2] if module.startswith("-") else module) == "ripcord"
