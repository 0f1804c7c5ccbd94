"""Test the sandbox policy. Each operation targets a fixture, and succeeds when trusted."""

import os
import socket
import subprocess
import sys

import pytest

from support.submissions import (
    create_submission,
    run_submission,
)

OPERATIONS = {
    "read": "open(FILE).read()",
    "list": "os.listdir(DIRECTORY)",
    "write": "open(FILE, 'a').write('x')",
    "create": "open(DIRECTORY + '/new', 'w')",
    "delete": "os.remove(FILE)",
    "truncate": "os.truncate(FILE, 0)",
    "truncate by opening": "os.open(FILE, os.O_RDONLY | os.O_TRUNC)",
    "chmod": "os.chmod(FILE, 0o666)",
    "touch": "os.utime(FILE)",
    "hard link": "os.link(FILE, 'link')",
    "symbolic link": "os.symlink(FILE, 'link'); open('link').read()",
    "change its own files": "open(__file__, 'a').write(' ')",
    "tcp": "socket.create_connection(('127.0.0.1', PORT))",
    "udp": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', UDP))",
    "unix socket": "socket.socket(socket.AF_UNIX).connect(UNIX)",
    "signal": "os.kill(PID, signal.SIGCONT)",
    "signal by pidfd": "call_syscall(424, os.open(f'/proc/{PID}', 0), signal.SIGCONT, None, 0)",
    "open a pidfd": "call_syscall(434, PID, 0)",
    "read a process": "open(f'/proc/{PID}/environ').read()",
    "renice a process": "os.setpriority(os.PRIO_PROCESS, PID, 19)",
    "limit a process": "resource.prlimit(PID, resource.RLIMIT_CORE, (0, 0))",
    "pin a process": "os.sched_setaffinity(PID, os.sched_getaffinity(PID))",
    "fork": "os.waitpid(os.fork() or os._exit(0), 0)",
    "run a program": "subprocess.run([sys.executable, '-S', '-c', ''], check=True)",
    "keep memory in a file": "call_syscall(MEMFD_CREATE, b'x', 0)",
    "datagram socket pair": "socket.socketpair(type=socket.SOCK_DGRAM)",
    "pass a descriptor": "socket.send_fds((pair := socket.socketpair())[0], [b'x'], [0])",
    "share memory": "mmap.mmap(-1, 8)",
}

# Some builds of Python lack os.memfd_create and signal.pidfd_send_signal.
SYSCALL_SOURCE = """
MEMFD_CREATE = {"x86_64": 319, "aarch64": 279}[os.uname().machine]
def call_syscall(*arguments):
    if ctypes.CDLL(None, use_errno=True).syscall(*arguments) < 0:
        raise OSError(ctypes.get_errno(), "the system call failed")
"""


@pytest.fixture
def targets(tmp_path):
    (tmp_path / "file").write_text("secret")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other_process,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(str(tmp_path / "s"))
        unix.listen()
        yield (
            f"import resource, socket, subprocess; DIRECTORY = {str(tmp_path)!r}; "
            f"FILE, UNIX, PID = DIRECTORY + '/file', DIRECTORY + '/s', {other_process.pid}; "
            f"PORT, UDP = {tcp.getsockname()[1]}, {udp.getsockname()[1]}\n{SYSCALL_SOURCE}"
        )


@pytest.mark.parametrize("when", ["at import", "in an episode"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_is_denied_unless_trusted(get_runner, targets, tmp_path, name, when):
    import_code, episode_code = (
        (OPERATIONS[name], "") if when == "at import" else ("", OPERATIONS[name])
    )
    source = f"{targets}{import_code}\nclass A(arena.Agent):\n    def __init__(self, market):\n"
    source += f"        pass; {episode_code}\n    def allocate(self): return [0.5, 0.5]"
    failure = run_submission(get_runner("confined"), source).failure
    assert failure.reason.startswith("PermissionError")
    assert (tmp_path / "file").read_text() == "secret"
    assert run_submission(get_runner("trusted"), source).failure is None


@pytest.mark.parametrize("mode", ["os.O_WRONLY", "os.O_RDWR", "os.O_RDWR | os.O_TRUNC"])
def test_unnamed_file_is_unsupported(confined_runner, mode):
    failure = run_submission(confined_runner, f"os.open('.', os.O_TMPFILE | {mode})").failure
    assert "Operation not supported" in failure.reason


def test_other_submission_is_unreadable(get_runner):
    reader = "def allocate(history, path): open(path).read(); return [0.5, 0.5]"
    opponent = "def allocate(history): print(list(__file__)); return [0.5, 0.5]"
    for isolation, is_allowed in (("confined", False), ("trusted", True)):
        characters = run_submission(get_runner(isolation), opponent).output.splitlines()[0]
        path = characters[2:-2].replace("', '", "")
        assert (
            run_submission(get_runner(isolation), reader, path=path).failure is None
        ) == is_allowed


def test_hidden_paths_and_user_directories_are_unreadable(get_runner, tmp_path, monkeypatch):
    site, contest = tmp_path / "contest/site", tmp_path / "contest"
    files = ["a-1.dist-info/x", "pkg/code.py", "pkg/prices.csv", "pkg/a.db-wal", "../final.toml"]
    for name in files:
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text("")
    (site / "pkg/alias").symlink_to("prices.csv")
    monkeypatch.syspath_prepend(site)
    monkeypatch.syspath_prepend(contest)
    monkeypatch.chdir(contest)
    hidden = [site / "pkg/prices.csv", site / "pkg/a.db"]
    source = "def allocate(history, path): open(path).read(); return [0.5, 0.5]"

    def can_read(name, isolation="confined"):
        return not run_submission(
            get_runner(isolation, hidden=hidden), source, path=str(site / name)
        ).failure

    names = [*files[1:], "pkg/alias"]
    assert [name for name in names if can_read(name)] == ["pkg/code.py"]
    assert all(can_read(name, "trusted") for name in names)


def test_presets_are_unreadable(get_runner):
    import arena_tournaments

    source = f"open({arena_tournaments.__file__!r})\ndef allocate(history): return [0.5, 0.5]"
    assert run_submission(get_runner("confined"), source).failure.reason.startswith(
        "PermissionError"
    )
    assert run_submission(get_runner("trusted"), source).failure is None


def test_parent_memory_and_environment_are_not_inherited(get_runner, monkeypatch):
    monkeypatch.setenv("ARENA_TEST_SECRET", "1")
    source = """
        import gc
        def allocate(history):
            gc.unfreeze()
            future = any(type(o).__name__ == "Stream" for o in gc.get_objects())
            raise ValueError(future, "ARENA_TEST_SECRET" in os.environ)
    """
    assert "(False, False)" in run_submission(get_runner(step_seconds=9), source).failure.reason
    assert "(True, True)" in run_submission(get_runner("in-process"), source).failure.reason


def test_libraries_threads_and_data_files_work(get_runner):
    pytest.importorskip("sklearn")
    source = """
        import concurrent.futures, sqlite3, tempfile, pandas, scipy.optimize, threadpoolctl
        from sklearn.cluster import KMeans
        from sklearn.linear_model import Ridge
        def allocate(history):
            table = pandas.read_csv("table.csv")
            Ridge().fit(table[["x"]], table.y), KMeans(2).fit(table)
            pandas.Timestamp(0, tz="Europe/Paris")
            with tempfile.TemporaryDirectory() as directory:
                sqlite3.connect(directory + "/db").execute("create table t (x)")
            assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}
            with concurrent.futures.ThreadPoolExecutor(2) as pool:
                w = pool.submit(scipy.optimize.brentq, lambda w: w - 0.25, 0, 1).result()
            return [w, 1 - w]
    """
    submission = create_submission(source, "agent.py")
    submission.files["table.csv"] = b"x,y\n1,2\n2,4\n3,5\n"
    result = run_submission(get_runner(step_seconds=9), submission)
    assert (result.failure, result.output) == (None, "")


def test_seccomp_denies_truncation_and_signals_without_landlock(confined_runner, tmp_path):
    """Landlock on Linux 5.15 restricts neither, and here would deny opening the pidfd first."""
    (file := tmp_path / "file").write_text("secret")
    code = f"""import ctypes, os, pytest{SYSCALL_SOURCE}
from arena.sandbox.security import restrict_syscalls
pidfd = os.open("/proc/self", os.O_RDONLY)
call_syscall(424, pidfd, 0, None, 0)
restrict_syscalls()
pytest.raises(PermissionError, call_syscall, 424, pidfd, 0, None, 0)
pytest.raises(PermissionError, os.truncate, {str(file)!r}, 0)
for mode in (os.O_RDONLY, os.O_ACCMODE):
    pytest.raises(PermissionError, os.open, {str(file)!r}, mode | os.O_TRUNC)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert file.read_text() == "secret"


def test_direct_system_calls_change_no_mode_or_time(get_runner, tmp_path):
    (file := tmp_path / "file").touch(0o600)
    os.utime(file, (1, 1))
    source = f"""
        libc, path = ctypes.CDLL(None), {bytes(file)!r}
        libc.chmod(path, 0o666), libc.fchmodat(-100, path, 0o666, 0), libc.utimes(path, None)
        def allocate(history): return [0.5, 0.5]
    """
    for isolation, is_unchanged in (("confined", True), ("trusted", False)):
        assert run_submission(get_runner(isolation), source).failure is None
        assert (file.stat().st_mode & 0o777 == 0o600) == is_unchanged
        assert (file.stat().st_mtime == 1) == is_unchanged
