"""What differs between Linux, macOS and Windows. No other module asks which system it runs on."""

# ruff: noqa: RET505 (mypy passes over another system's code only if that is in a branch)

import errno
import os
import signal
import stat
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NoReturn, TypeVar

if sys.platform == "win32":
    import ctypes
    import msvcrt

    _KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)
    _AT_ONCE, _EXCLUSIVE, _LOCK_VIOLATION = 1, 2, 33
else:
    import fcntl

T = TypeVar("T")

# macOS can fork, but its own libraries may crash in the child.
_FORKS = sys.platform == "linux"
_SECONDS_FOR_A_READER = 5
_SECONDS_BETWEEN_TRIES = 0.02
# Where a child's limit is by the clock, it allows for a machine that is busy with other work.
_CLOCK_SECONDS_FOR_ONE = 10
_STARTED = b"started\n"

_seeking = threading.Lock()


def usable_cores() -> int:
    """How many cores this process may run on."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    else:
        return os.cpu_count() or 1


def physical_memory() -> int:
    """The machine's memory, in bytes."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which opens with its own size
        _KERNEL.GlobalMemoryStatusEx(status)
        return int(status[1])
    else:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def yield_core() -> None:
    """Let another thread or process that is ready have this core."""
    if sys.platform == "win32":
        time.sleep(0)
    else:
        os.sched_yield()


def is_alive(process: int) -> bool:
    """Whether a process of this machine is running. Another user's counts."""
    if sys.platform == "win32":
        import _winapi

        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, process)
        except OSError as error:
            return isinstance(error, PermissionError)
        try:
            return _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
        finally:
            _winapi.CloseHandle(handle)
    else:
        try:
            os.kill(process, 0)  # Signal 0 only asks.
        except OSError as error:
            return not isinstance(error, ProcessLookupError)
        return True


def quoted(word: str) -> str:
    """One argument, as it is typed in this system's shell."""
    import shlex
    import subprocess

    return subprocess.list2cmdline([word]) if sys.platform == "win32" else shlex.quote(word)


def is_closed_pipe(error: OSError) -> bool:
    """Whether writing failed because the program that reads has gone. Windows calls that an invalid argument."""
    vague = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return vague or isinstance(error, BrokenPipeError)


def may_write(path: Path) -> bool:
    """Whether the permissions of an existing file let this process write it."""
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def copy_permissions(old: os.stat_result, file: BinaryIO) -> None:
    """Give a new file the mode and owner of the one it replaces. On Windows it takes its folder's permissions."""
    if sys.platform != "win32":
        with suppress(OSError):  # Only root can give a file away, and some disks keep no permissions.
            os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            os.fchown(file.fileno(), old.st_uid, old.st_gid)


def replace(source: Path, target: Path) -> None:
    """Rename a closed file, in place of any that has the name. Windows refuses while either is being read."""
    try:
        _patiently(lambda: source.replace(target), _SECONDS_FOR_A_READER)
    except PermissionError as error:
        if sys.platform == "win32":
            error.strerror = "another program has it open, or it is protected"
        raise


def _patiently(attempt: Callable[[], T], seconds: float) -> T:
    """On Windows a refusal often passes: a virus scanner, for one, opens each new file for a moment."""
    if sys.platform == "win32":
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(PermissionError):
                return attempt()
            time.sleep(_SECONDS_BETWEEN_TRIES)
    return attempt()


def lock(file: BinaryIO, wait: bool = False) -> bool:
    """Lock an empty file until it is closed or this process ends, and return whether it was free.

    Args:
        file: An open file. It is an OSError if its disk has no locks.
        wait: Whether to wait until it is free.
    """
    while not (taken := _try_lock(file, shared=False)) and wait:
        time.sleep(_SECONDS_BETWEEN_TRIES)
    return taken


def is_locked(path: Path) -> bool:
    """Whether `lock` holds a file, which must exist. Asking makes it seem held to `lock` for a moment."""
    with path.open("rb") as file:
        return not _try_lock(file, shared=True)


def _try_lock(file: BinaryIO, shared: bool) -> bool:
    if sys.platform == "win32":
        handle, from_start = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno())), (ctypes.c_uint64 * 4)()
        if _KERNEL.LockFileEx(handle, _AT_ONCE if shared else _AT_ONCE | _EXCLUSIVE, 0, 1, 0, from_start):
            return True
        if (code := ctypes.get_last_error()) != _LOCK_VIOLATION:
            raise ctypes.WinError(code)
        return False
    else:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


@contextmanager
def locked(path: Path, waits: bool = False) -> Iterator[bool]:
    """Hold a lock file for the block, and yield whether it was free. A process that is killed loses its locks.

    Args:
        path: The file, which is made and afterwards removed.
        waits: Whether to wait for a process that holds it.
    """
    with ExitStack() as stack:
        try:
            free = _take(path, waits, stack)
        except OSError:  # A disk without locks must still be usable.
            stack.callback(_remove, path)
            free = True
        yield free


def _take(path: Path, waits: bool, stack: ExitStack) -> bool:
    if sys.platform == "win32":
        stack.callback(_remove, path)  # It cannot be removed while open, so the last to close it does that.
        return lock(stack.enter_context(_patiently(lambda: path.open("ab"), 0.2)), waits)
    else:
        while lock(file := stack.enter_context(path.open("ab")), waits):
            with suppress(FileNotFoundError):  # Its last holder may have removed it since it was opened.
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    stack.callback(_remove, path)
                    return True
        return False


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def open_temporary(name: str, last: bool = False) -> BinaryIO:
    """Open a temporary file for reading, such as a `NamedTemporaryFile` that is still open.

    Args:
        name: Its path.
        last: Whether nothing else will remove it, so that it must go when this is closed.
    """
    if sys.platform == "win32":
        return open(name, "rb", opener=lambda path, flags: os.open(path, flags | os.O_TEMPORARY))
    else:
        file = Path(name).open("rb")  # noqa: SIM115 (the caller closes it)
        if last:
            Path(name).unlink()
        return file


def reserve(file: BinaryIO, size: int) -> None:
    """Make an empty file so long, with the room really there: writing a mapped file on a full disk is fatal."""
    if sys.platform == "linux":
        os.posix_fallocate(file.fileno(), 0, size)
    elif sys.platform != "win32":  # Windows takes the room as a file grows.
        disk = os.fstatvfs(file.fileno())
        if disk.f_bavail * disk.f_frsize < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    file.truncate(size)


def read_at(descriptor: int, into: memoryview, place: int) -> None:
    """Fill a buffer from a place in a file that other threads, or forked children, read and write too."""
    if sys.platform == "win32":
        with _seeking, open(descriptor, "rb", closefd=False) as file:
            file.seek(place)
            file.readinto(into)
    else:
        os.preadv(descriptor, [into], place)


def write_at(descriptor: int, data: memoryview, place: int) -> int:
    """Write at a place in such a file, and return how many bytes it took."""
    if sys.platform == "win32":
        with _seeking:
            os.lseek(descriptor, place, os.SEEK_SET)
            return os.write(descriptor, data)
    else:
        return os.pwrite(descriptor, data, place)


def in_child(function: Callable[[bytes], bytes], data: bytes) -> bytes:
    """Run what may crash or hang in a child process. If it does, the result is empty or cut short.

    Args:
        function: A module's top-level function. It bounds its own time with `allow`.
        data: Its argument.
    """
    if sys.platform != "win32" and _FORKS:
        return _forked(function, data)
    return _spawned(function, data)


def allow(seconds: float) -> None:
    """In such a child: end it unless this is called again within so much of the processor's time. 0 is no limit."""
    if sys.platform == "win32":
        import faulthandler

        # Its thread, unlike one of Python's, runs while a library holds the interpreter.
        faulthandler.cancel_dump_traceback_later()
        if seconds:
            faulthandler.dump_traceback_later(seconds * _CLOCK_SECONDS_FOR_ONE, exit=True)
    else:
        signal.setitimer(signal.ITIMER_PROF, seconds)


if sys.platform != "win32":

    def _forked(function: Callable[[bytes], bytes], data: bytes) -> bytes:
        readable, writable = os.pipe()
        # Python and JAX warn of a fork beside threads. This child takes none of their locks.
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if not child:
            _answer(function, data, writable)
        try:
            os.close(writable)
            with os.fdopen(readable, "rb") as pipe:
                return pipe.read()
        finally:
            with suppress(OSError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _spawned(function: Callable[[bytes], bytes], data: bytes) -> bytes:
    """Unlike multiprocessing, this does not run the user's script a second time."""
    import subprocess

    program = (
        "import sys; sys.path[:] = sys.argv[1:]\n"
        f"from {function.__module__} import {function.__name__} as function\n"
        f"from {__name__} import _serve; _serve(function)"
    )
    done = subprocess.run([sys.executable, "-c", program, *sys.path], input=data, capture_output=True)
    _, started, answer = done.stdout.partition(_STARTED)
    if not started:
        raise OSError(f"Cannot start {sys.executable}: {done.stderr.decode(errors='replace').strip()[-300:]}")
    return answer


def _serve(function: Callable[[bytes], bytes]) -> NoReturn:
    sys.stdout.buffer.write(_STARTED)
    sys.stdout.flush()
    _answer(function, sys.stdin.buffer.read(), sys.stdout.fileno())


def _answer(function: Callable[[bytes], bytes], data: bytes, descriptor: int) -> NoReturn:
    """In the child, which leaves no dump and opens no dialog if it crashes."""
    import faulthandler

    try:
        faulthandler.disable()
        if sys.platform == "win32":
            msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
        else:
            import resource

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
        answer = function(data)
        allow(0)
        with os.fdopen(descriptor, "wb") as pipe:
            pipe.write(answer)
    finally:
        os._exit(0)
