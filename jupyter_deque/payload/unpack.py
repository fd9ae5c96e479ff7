"""usage: unpack.py ARCHIVE FOLDER. Unpacks a snapshot, and can write nothing outside FOLDER."""

import os
import shutil
import sys
import tarfile


def unpack(archive: str, folder: str) -> None:
    root = os.path.realpath(folder)
    for entry in os.scandir(root):  # what an earlier try left
        shutil.rmtree(entry.path) if entry.is_dir(follow_symlinks=False) else os.unlink(entry.path)
    with tarfile.open(archive, "r:") as tar:
        for member in sorted(tar, key=tarfile.TarInfo.issym):  # links last, so that nothing is written through one
            path = os.path.normpath(os.path.join(root, member.name))
            if not path.startswith(root + os.sep) or os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
                raise ValueError(f"{member.name!r} leads outside its folder")
            os.makedirs(path if member.isdir() else os.path.dirname(path), exist_ok=True)
            if member.issym():
                os.symlink(member.linkname, path)
            elif member.isreg() and not member.issparse() and (content := tar.extractfile(member)):
                with open(path, "xb") as file:
                    shutil.copyfileobj(content, file)
                os.chmod(path, member.mode & 0o755 | 0o600)
                os.utime(path, (member.mtime, member.mtime))
            elif not member.isdir():
                raise ValueError(f"{member.name!r} is not a plain file, a folder or a link")


if __name__ == "__main__":
    try:
        unpack(*sys.argv[1:])
    except (OSError, ValueError, OverflowError, tarfile.TarError) as error:
        sys.exit(f"Could not unpack the snapshot: {error}.")
