"""seccomp: blocks the system calls that Landlock does not check."""

import contextlib
import errno
import fcntl
import os
import socket
import tempfile
import termios
from collections.abc import Iterator

import pyseccomp as seccomp
from pyseccomp import EQ, MASKED_EQ, NE, Arg

Rule = tuple[int, str | int, list[Arg]]
SUCCESS = 0
INT = 0xFFFFFFFF  # the kernel ignores the upper half of an int argument, so we must too

REFUSED = (
    # Another process's memory and descriptors.
    "ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp",
    "migrate_pages move_pages ioprio_set",
    # io_uring makes system calls that this filter would not see.
    "io_uring_setup io_uring_enter io_uring_register",
    # The user's keyrings hold credentials.
    "add_key request_key keyctl",
    # These objects outlive the notebook, and other programs of the same user may share them.
    "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl",
    "mq_open mq_unlink",
    # Memory that no process is charged for.
    "memfd_create memfd_secret",
    # A watch reports the names of files in folders that cannot be read.
    "inotify_add_watch fanotify_init",
    # Namespaces give new capabilities. The other calls expose kernel code that no lesson needs.
    "unshare setns mount umount2 pivot_root chroot open_by_handle_at",
    "bpf perf_event_open userfaultfd syslog",
    # Landlock covers this only from ABI 3. Truncating an open file still works.
    "truncate",
)
IGNORED = (
    # Landlock does not guard a file's mode, owner, times or attributes, and seccomp cannot see
    # paths. So these calls succeed and do nothing, which lets shutil.copy, tar and unzip work.
    "chmod fchmod fchmodat chown fchown lchown fchownat utime utimes futimesat utimensat",
    "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr",
    # All descendants must stay in one process group, so that one signal ends them all.
    "setsid setpgid",
)
ABSENT = (
    # Their flags lie in memory, which seccomp cannot read. The C library then uses the old calls.
    "clone3 openat2",
    # One call could fill the disk between two of the supervisor's checks.
    "fallocate",
)
# Calls from fchmodat2 on, numbered alike on all architectures. Several change metadata, and
# libseccomp may not know their names.
NEWEST = range(452, 512)
ON_ITSELF = "prlimit64 sched_setaffinity sched_setscheduler sched_setparam sched_setattr"
SIGNALS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal"
CLONE_NEWUSER = 0x10000000
FIOSETOWN, SIOCSPGRP, F_SETOWN_EX = 0x8901, 0x8902, 15
FILE_IOCTLS = (ord("f"), ord("X"), ord("v"), 0x94)  # flags, attributes, extents and versions


def _rules(network: bool, scoped_signals: bool) -> Iterator[Rule]:
    for code, groups in ((errno.EPERM, REFUSED), (SUCCESS, IGNORED), (errno.ENOSYS, ABSENT)):
        yield from ((code, name, []) for group in groups for name in group.split())
    yield from ((errno.ENOSYS, number, []) for number in NEWEST)
    yield errno.EPERM, "clone", [Arg(0, MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)]

    # A process may otherwise slow down or limit any other process of its user.
    yield from ((errno.EPERM, name, [Arg(0, NE, 0)]) for name in ON_ITSELF.split())
    yield errno.EPERM, "setpriority", [Arg(0, NE, os.PRIO_PROCESS)]
    yield errno.EPERM, "setpriority", [Arg(1, NE, 0)]

    # These change a file through a descriptor that was opened only for reading.
    for family in FILE_IOCTLS:
        yield errno.ENOTTY, "ioctl", [Arg(1, MASKED_EQ, 0xFF00, family << 8)]
    for name, flags in (("open", 1), ("openat", 2)):
        for mode in (os.O_RDONLY, os.O_ACCMODE):
            truncating = Arg(flags, MASKED_EQ, os.O_TRUNC | os.O_ACCMODE, os.O_TRUNC | mode)
            yield errno.EACCES, name, [truncating]
    yield errno.EPERM, "ioctl", [Arg(1, MASKED_EQ, INT, termios.TIOCSTI)]

    # Local sockets lead to the desktop, Docker and databases, so they stay shut even where the
    # network is open. asyncio needs a connected pair; a datagram pair could be aimed elsewhere.
    if network:
        yield errno.EACCES, "socket", [Arg(0, seccomp.GT, socket.AF_INET6)]
        for family in set(range(socket.AF_INET6)) - {socket.AF_INET}:
            yield errno.EACCES, "socket", [Arg(0, EQ, family)]
    else:
        yield errno.EACCES, "socket", []
    yield errno.EACCES, "socketpair", [Arg(0, NE, socket.AF_UNIX)]
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        yield errno.EACCES, "socketpair", [Arg(1, MASKED_EQ, 0xF, kind)]

    if not scoped_signals:
        # Without scopes, Landlock cannot stop a signal to a process outside the notebook.
        yield from ((errno.EPERM, name, []) for name in SIGNALS.split())
        for command in (fcntl.F_SETOWN, F_SETOWN_EX):
            yield errno.EPERM, "fcntl", [Arg(1, MASKED_EQ, INT, command)]
        for command in (FIOSETOWN, SIOCSPGRP):
            yield errno.EPERM, "ioctl", [Arg(1, MASKED_EQ, INT, command)]


def compile_filter(*, network: bool, scoped_signals: bool) -> bytes:
    """The BPF program. A call made as another architecture's kills the process."""
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    rules.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)
    with contextlib.suppress(OSError):  # libseccomp 2.5 can make a tree, which loads faster
        rules.set_attr(seccomp.Attr.CTL_OPTIMIZE, 2)
    for code, call, conditions in _rules(network, scoped_signals):
        if isinstance(call, int) or seccomp.resolve_syscall(seccomp.Arch.NATIVE, call) != -1:
            rules.add_rule(seccomp.ERRNO(code), call, *conditions)
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
