"""Whether a user may mount a host path. It is judged with links and `..` resolved.

A container's runner uses it, so it needs the standard library only.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from jupyter_deque.model.errors import Forbidden, Invalid
from jupyter_deque.model.text import listing
from jupyter_deque.node.accounts import Account, acting_as
from jupyter_deque.node.folders import HALF_MADE

if TYPE_CHECKING:
    from jupyter_deque.protocol.tasks import Bind

# Mounted at their own path, these would hide the image's programs.
_SYSTEM = re.compile(r"/|/(dev|etc|opt|proc|sys|usr|var|usr/local)|(/usr)?/(bin|sbin|lib|lib64)")


def check_bind(account: Account, bind: Bind, *, create: bool = False, must_exist: bool = True) -> str:
    """The real path to mount. With `create`, a missing per-user folder is made."""
    rule = bind.rule
    if rule is None:
        return bind.source
    try:
        if rule.vouched:
            real = Path(os.path.realpath(bind.source))
        else:
            with acting_as(account):
                real = Path(os.path.realpath(bind.source))
        _check_roots(account, bind, real)
        if rule.per_user and create:
            _make_folder(account, real, vouched=rule.vouched)
        elif rule.per_user and not os.path.lexists(real):
            return str(real)
        if must_exist and rule.vouched:
            real.stat()
        elif must_exist:
            with acting_as(account):  # a mount would get round the folders above it
                real.stat()
    except FileNotFoundError:
        raise Invalid(f"There is no {bind.source} to mount. Create it, or mend the path.") from None
    except OSError as error:
        raise Forbidden(
            f"{account.name} cannot mount {bind.source}: {error.strerror}. Check its permissions."
        ) from None
    return str(real)


def _check_roots(account: Account, bind: Bind, real: Path) -> None:
    assert bind.rule
    roots = bind.rule.roots
    if bind.implied and _SYSTEM.fullmatch(bind.target):
        raise Invalid(f"{bind.target} would hide the image's own. Submit from a folder of your project.")
    if roots is None or any(real.is_relative_to(_real_root(root, account)) for root in roots):
        return
    if bind.implied:
        with acting_as(account):
            existing = [path for path in (real, *real.parents) if os.path.exists(path)]
            writable = os.access(existing[0], os.W_OK, effective_ids=True)
            if writable or any(path.stat().st_uid == account.uid for path in existing):
                return
    leads = f", which leads to {real}," if str(real) != bind.source else ""
    allowed = f"Mounts must lie beneath: {listing(roots)}." if roots else "No folder is open for mounts."
    mend = "Use a folder of your own, or --snapshot." if bind.implied else "An admin can add to `mount_roots`."
    raise Forbidden(f"{bind.source}{leads} may not be mounted in a container. {allowed} {mend}")


def _real_root(root: str, account: Account) -> Path:
    """The user may own the `{user}` part of a root, so a link there is not followed."""
    fixed, per_user, rest = root.partition("{user}")
    if not per_user:
        return Path(os.path.realpath(root))
    folder, start = os.path.split(fixed)
    return Path(os.path.realpath(folder), f"{start}{account.name}{rest.replace(per_user, account.name)}")


def _make_folder(account: Account, path: Path, *, vouched: bool) -> None:
    with acting_as(account), suppress(PermissionError):
        path.mkdir(parents=True, exist_ok=True)
        if path.stat().st_uid == account.uid:  # on NFS with root_squash, we could not even open it
            return
    # The user can't write there, so we make it for them, step by step and through no link.
    parent = os.open("/", os.O_RDONLY)
    try:
        theirs = False
        for name in path.parts[1:]:
            theirs = theirs or (account.name in name if vouched else name == account.name)
            if theirs or vouched:
                with suppress(FileExistsError):
                    os.mkdir(name, HALF_MADE, dir_fd=parent)
            child = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            os.close(parent)
            parent = child
            status = os.fstat(child)
            is_half_made = (status.st_uid, status.st_mode & 0o1777) == (os.geteuid(), HALF_MADE)
            if (theirs or vouched) and is_half_made and not os.listdir(child):
                if theirs:
                    os.fchown(child, account.uid, account.gid)
                os.fchmod(child, 0o700 if theirs else 0o755)
    finally:
        os.close(parent)
