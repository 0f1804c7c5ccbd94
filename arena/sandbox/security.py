"""Restrict file access with Landlock, and all other system calls with seccomp.

Linux only. The policy needs nothing newer than Landlock ABI 1, as in Linux 5.15.
"""

import ctypes
import errno
import fcntl
import mmap
import os
import signal
import socket
import stat
import struct
import termios
from functools import cache
from pathlib import Path
from typing import Any

import py_landlock as landlock
import pyseccomp as seccomp  # type: ignore[import-untyped]
from py_landlock import AccessFs
from py_landlock.abi import get_supported_fs, get_supported_net, get_supported_scope
from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, Arg

from arena.sandbox.filesystem import FilesystemPolicy

_LIBC = ctypes.CDLL(None, use_errno=True)
_syscall, _prctl = _LIBC.syscall, _LIBC.prctl  # Resolved once, not in each episode.
_prctl.argtypes = ctypes.c_int, *[ctypes.c_ulong] * 4

# From linux/prctl.h, sched.h, capability.h, fs.h and seccomp.h, for x86-64 and aarch64.
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_CLONE_THREAD = 0x10000
_THREAD_FLAGS = _CLONE_THREAD | 0x100 | 0x200 | 0x400  # CLONE_VM, CLONE_FS and CLONE_FILES
_FORK_FLAGS = 0x200000 | 0x1000000 | signal.SIGCHLD  # CLONE_CHILD_CLEARTID and CLONE_CHILD_SETTID
_CAPABILITY_VERSION, _CAP_DAC_READ_SEARCH = 0x20080522, 1 << 2
_FICLONE, _SECCOMP_SET_MODE_FILTER = 0x40049409, 1
_UNNAMED_FILE = 0o20000000  # O_TMPFILE without O_DIRECTORY, from asm-generic/fcntl.h.

# libseccomp ignores the names that an architecture lacks.
_ALLOWED_SYSCALLS = """
    read readv pread64 preadv write writev pwrite64 pwritev lseek close dup dup2 dup3 pipe pipe2
    sendfile copy_file_range ftruncate fsync fdatasync msync recvmsg recvfrom
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir umask
    creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2
    brk munmap mremap mprotect madvise membarrier
    futex set_robust_list set_tid_address rseq sched_yield sched_getaffinity getcpu
    rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
    restart_syscall pause alarm setitimer getitimer nanosleep clock_nanosleep
    poll ppoll select pselect6 clock_gettime clock_getres gettimeofday time times getrusage
    getpid getppid gettid getuid geteuid getgid getegid getgroups getrlimit
    getrandom uname sysinfo exit exit_group
"""
# These calls are not executed, and return an errno that their callers tolerate.
_STUBBED_SYSCALLS = [
    # libc falls back on calls whose arguments the filter can inspect.
    (errno.ENOSYS, "clone3 openat2 close_range"),
    (errno.ENOTSUP, "fallocate listxattr llistxattr flistxattr"),
    (errno.ECHILD, "wait4 waitid"),
    # A real lock on a library's file could block other processes.
    (0, "flock"),
    # shutil.copy needs these to succeed, and Landlock cannot limit them to the scratch directory.
    (0, "chmod fchmod fchmodat utimensat"),
]


class _FilterProgram(ctypes.Structure):
    """struct sock_fprog, from linux/filter.h."""

    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def prepare_sandbox() -> None:
    """Prepare a process whose forks will be sandboxed, and make it reap their orphans."""
    _call_prctl(_PR_SET_CHILD_SUBREAPER, 1)
    landlock.get_abi_version()
    _build_syscall_filter()
    _build_fork_filter()


def set_parent_death_signal() -> None:
    """Have the kernel kill this process when its parent ends."""
    _call_prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def apply_sandbox(policy: FilesystemPolicy, scratch_directory: Path) -> None:
    """Irreversibly sandbox this process, which must have one thread, and its descendants."""
    # Descendants stay under this process, where they are counted, and leave it no exit status.
    _call_prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    _restrict_files(policy, scratch_directory)
    _drop_capabilities()
    restrict_syscalls()


def restrict_syscalls() -> None:
    """Load the seccomp allowlist."""
    _build_syscall_filter().load()


def forbid_forks() -> None:
    """Deny fork in an episode process. A submission can skip this, but not the watchdog."""
    syscall_number, program = _build_fork_filter()
    if _syscall(syscall_number, _SECCOMP_SET_MODE_FILTER, 0, ctypes.byref(program)):
        raise OSError(ctypes.get_errno(), "seccomp failed")


def _call_prctl(option: int, value: int) -> None:
    if _prctl(option, value, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl failed")


def _drop_capabilities() -> None:
    # Root keeps one, so that it can read, within Landlock, a Python that another user installed.
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
    capability_sets = (ctypes.c_uint32 * 6)()
    _LIBC.capget(header, capability_sets)
    retained = capability_sets[0] & _CAP_DAC_READ_SEARCH
    if _LIBC.capset(header, (ctypes.c_uint32 * 6)(retained, retained)):
        raise OSError(ctypes.get_errno(), "capset failed")


def _restrict_files(policy: FilesystemPolicy, scratch_directory: Path) -> None:
    """Apply Landlock. The library's builder is several times slower: it resolves every path."""
    version = landlock.get_abi_version()
    handled = get_supported_fs(version)
    attributes = handled, get_supported_net(version), get_supported_scope(version)
    ruleset = landlock.create_ruleset(landlock.RulesetAttr(*attributes))
    read_access = AccessFs.READ_FILE | AccessFs.READ_DIR
    file_access = AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE
    tree_access = AccessFs.MAKE_REG | AccessFs.MAKE_DIR | AccessFs.REMOVE_FILE | AccessFs.REMOVE_DIR
    for paths, access in (
        (policy.readable, read_access),
        (policy.listable, AccessFs.READ_DIR),
        ([os.devnull], file_access),
        ([str(scratch_directory)], read_access | file_access | tree_access | AccessFs.REFER),
    ):
        for path in filter(os.path.exists, paths):
            descriptor = os.open(path, os.O_PATH)
            is_directory = stat.S_ISDIR(os.fstat(descriptor).st_mode)
            if allowed := handled & (access if is_directory else access & file_access):
                landlock.add_rule(ruleset, landlock.PathBeneathAttr(allowed, descriptor))
            os.close(descriptor)
    _call_prctl(_PR_SET_NO_NEW_PRIVS, 1)
    landlock.restrict_self(ruleset, None)
    os.close(ruleset)


@cache
def _build_syscall_filter() -> Any:
    syscall_filter = seccomp.SyscallFilter(ERRNO(errno.EPERM))
    add_rule = syscall_filter.add_rule
    for name in _ALLOWED_SYSCALLS.split():
        add_rule(ALLOW, name)
    for error_number, names in _STUBBED_SYSCALLS:
        for name in names.split():
            add_rule(ERRNO(error_number), name)
    for name, index in (("open", 1), ("openat", 2)):
        # An unnamed file would escape `is_scratch_modified`. tempfile falls back on a named one.
        add_rule(ERRNO(errno.ENOTSUP), name, Arg(index, MASKED_EQ, _UNNAMED_FILE, _UNNAMED_FILE))
        # Before Linux 6.2, Landlock lets O_TRUNC truncate a file that is opened read-only.
        for mask, value in (os.O_TRUNC, 0), (os.O_ACCMODE, os.O_WRONLY), (os.O_ACCMODE, os.O_RDWR):
            add_rule(ALLOW, name, Arg(index, MASKED_EQ, mask | _UNNAMED_FILE, value))
    # Memory that is both shared and anonymous does not count toward RLIMIT_DATA.
    for flag in (mmap.MAP_SHARED, mmap.MAP_ANONYMOUS):
        add_rule(ALLOW, "mmap", Arg(3, MASKED_EQ, flag, 0))
    for name in ("F_DUPFD", "F_DUPFD_CLOEXEC", "F_GETFD", "F_SETFD", "F_GETFL", "F_GETLK"):
        add_rule(ALLOW, "fcntl", Arg(1, EQ, getattr(fcntl, name)))
    for command in (fcntl.F_SETLK, fcntl.F_SETLKW):
        add_rule(ERRNO(0), "fcntl", Arg(1, EQ, command))
    for command in (termios.FIOCLEX, termios.FIONCLEX, termios.FIONBIO):
        add_rule(ALLOW, "ioctl", Arg(1, EQ, command))
    add_rule(ERRNO(errno.ENOTSUP), "ioctl", Arg(1, EQ, _FICLONE))
    # asyncio wakes its loop through a socket pair. A stream pair can reach only its other end.
    stream_type = socket.SOCK_STREAM | socket.SOCK_CLOEXEC
    add_rule(ALLOW, "socketpair", Arg(0, EQ, socket.AF_UNIX), Arg(1, EQ, stream_type))
    add_rule(ALLOW, "sendto", Arg(3, EQ, 0), Arg(4, EQ, 0))  # No flags and no address.
    for number in set(range(1, signal.NSIG)) - {signal.SIGCHLD}:
        add_rule(ALLOW, "rt_sigaction", Arg(0, EQ, number))
    add_rule(ALLOW, "prlimit64", Arg(0, EQ, 0), Arg(2, EQ, 0))
    add_rule(ALLOW, "clone", Arg(0, MASKED_EQ, _THREAD_FLAGS, _THREAD_FLAGS))
    add_rule(ALLOW, "clone", Arg(0, EQ, _FORK_FLAGS))
    add_rule(ALLOW, "fork")
    add_rule(ALLOW, "prctl", Arg(0, EQ, _PR_SET_PDEATHSIG), Arg(1, EQ, signal.SIGKILL))
    add_rule(ALLOW, "prctl", Arg(0, EQ, _PR_SET_NO_NEW_PRIVS))
    add_rule(ALLOW, "seccomp", Arg(0, EQ, _SECCOMP_SET_MODE_FILTER), Arg(1, EQ, 0))
    return syscall_filter


@cache
def _build_fork_filter() -> tuple[int, _FilterProgram]:
    """Return the number of seccomp(2) and its argument, so that no episode compiles the filter."""
    fork_filter = seccomp.SyscallFilter(ALLOW)
    fork_filter.add_rule(ERRNO(errno.EPERM), "fork")
    fork_filter.add_rule(ERRNO(errno.EPERM), "clone", Arg(0, MASKED_EQ, _CLONE_THREAD, 0))
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as reader:
        with os.fdopen(write_end, "wb") as writer:
            fork_filter.export_bpf(writer)
        instructions = reader.read()
    syscall_number = seccomp.resolve_syscall(seccomp.Arch.NATIVE, "seccomp")
    return syscall_number, _FilterProgram(len(instructions) // 8, instructions)
