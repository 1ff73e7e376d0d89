"""Finds out whether this machine can confine.

Only a failure here is blamed on the machine. A later failure to confine is a fault of nbjudge.
"""

import functools
import os
import sys

from msgspec import Struct

from nbjudge.errors import CannotConfine


class Features(Struct, frozen=True):
    """What Landlock can do here."""

    file_rights: int
    scopes: int
    scoped_signals: bool  # it can limit signals to the notebook's own processes
    moves: bool  # it can let a file move to another folder


@functools.cache
def probe() -> Features:
    """Raises CannotConfine. We try each feature instead of trusting Landlock's version, because
    some kernels, such as RHEL 9.7's, reject features of the version that they report."""
    if sys.platform != "linux":
        raise CannotConfine("Landlock and seccomp exist only on Linux")

    import py_landlock as landlock

    try:
        import pyseccomp  # noqa: F401
    except RuntimeError:
        raise CannotConfine("libseccomp is not installed") from None

    def accepts(rights: int, scope: int = 0) -> bool:
        wanted = landlock.RulesetAttr(handled_access_fs=rights, scoped=scope)
        try:
            os.close(landlock.create_ruleset(wanted))
        except landlock.RulesetError:
            return False
        return True

    try:
        landlock.get_abi_version()
    except landlock.LandlockError as error:
        raise CannotConfine(str(error)) from None
    rights = sum(right for right in landlock.AccessFs if accepts(right))
    first_version = landlock.abi.get_supported_fs(landlock.abi.MIN_FS_ABI)
    if first_version & ~rights:
        raise CannotConfine("its Landlock does not guard files")
    scopes = sum(scope for scope in landlock.Scope if accepts(rights, scope))
    return Features(
        file_rights=rights,
        scopes=scopes,
        scoped_signals=bool(scopes & landlock.Scope.SIGNAL),
        moves=bool(rights & landlock.AccessFs.REFER),
    )
