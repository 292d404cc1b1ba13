"""The two sides as folders of their own. The user's repository is only ever read."""

import filecmp
import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import warpmeter
from warpmeter.errors import InputError
from warpmeter.git import GitError, git
from warpmeter.paired import redirect
from warpmeter.paired.strays import Strays, installed_copies, project_names
from warpmeter.record import Json

SIDES = ("base", "head")  # of one length, since a path's length moves a process's stack
_SUBMODULE = "160000"


def root_of(path: Path) -> Path:
    return Path(git(path if path.is_dir() else path.parent, "rev-parse", "--show-toplevel")).resolve()


def commit_of(root: Path, revision: str, advice: str = "") -> str:
    try:
        return git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        raise InputError(f"{revision!r} is no commit of {root}{advice}") from None


def worktrees(root: Path) -> set[Path]:
    lines = git(root, "worktree", "list", "--porcelain").splitlines()
    return {root, *(Path(line.partition(" ")[2]).resolve() for line in lines if line.startswith("worktree "))}


def copy_working_tree(root: Path, to: Path) -> None:
    """What git tracks or would add. Ignored files stay behind, since the base could not have them."""
    names = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
    environments = tuple(name.removesuffix("pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg"))
    to.mkdir(parents=True, exist_ok=True)
    for name in sorted(name for name in set(names) if not name.startswith(environments)):
        source, target = root / name, to / name
        if "__pycache__" in source.parts:  # numba's cache there may be stale
            continue
        if source.is_symlink() or source.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target, follow_symlinks=False)
        elif (source / ".git").exists():
            copy_working_tree(source, target)


def export(root: Path, commit: str, to: Path) -> None:
    """A commit's files, with those of each submodule that the working tree has checked out."""
    to.mkdir(parents=True, exist_ok=True)
    index = to.with_name(f"{to.name}.warpmeter-index")
    git(root, "read-tree", commit, variables={"GIT_INDEX_FILE": str(index)})
    git(
        root,
        "checkout-index",
        "--all",
        f"--prefix={to.as_posix()}/",
        variables={"GIT_INDEX_FILE": str(index)},
    )
    index.unlink()
    for entry in git(root, "ls-tree", "-r", "-z", commit).split("\0")[:-1]:
        description, name = entry.split("\t", 1)
        mode, _, pinned = description.split()
        if mode == _SUBMODULE and (root / name / ".git").exists():
            export(root / name, commit_of(root / name, pinned, "; fetch it in that submodule"), to / name)


def _files(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name).relative_to(folder).as_posix() for name in names)


def changed_files(base: Path, head: Path) -> list[str]:
    names = sorted({*_files(base), *_files(head)})
    _, different, on_one_side = filecmp.cmpfiles(base, head, names, shallow=False)
    return [*different, *on_one_side]


@dataclass(frozen=True)
class Tree:
    """One side's files."""

    name: str  # one of `SIDES`
    root: Path
    original: Path  # the root of the user's working tree

    def moved(self, path: Path) -> Path:
        """Where a path of the user's working tree is on this side. Any other stays."""
        real = path.resolve()
        return self.root / real.relative_to(self.original) if real.is_relative_to(self.original) else path

    def mend_links(self) -> None:
        """A link into the working tree leads into this side, and one that leaves it leads where it did."""
        for parent, folders, files in os.walk(self.root):
            for link in filter(Path.is_symlink, (Path(parent, name) for name in (*folders, *files))):
                target = Path(
                    os.path.normpath(self.original / link.parent.relative_to(self.root) / link.readlink())
                )
                if link.readlink().is_absolute() or not target.is_relative_to(self.original):
                    link.unlink()
                    link.symlink_to(self.moved(target))

    @property
    def folder(self) -> Path:
        """To work in."""
        folder = self.moved(Path.cwd())
        return folder if folder.is_relative_to(self.root) and folder.is_dir() else self.root

    @property
    def _site(self) -> Path:
        return self.root.with_name(f"{self.root.name}.site")

    def redirect(self, checkouts: Iterable[Path]) -> redirect.Redirect:
        """Have this side's processes import its own files in place of those of any other checkout."""
        settings: Json = {
            "root": str(self.root),
            "others": [str(checkout) for checkout in checkouts if checkout != self.root],
            "home": str(Path(warpmeter.__file__).parent.parent),
            "packaged": bool(project_names(self.root)) or (self.root / "setup.py").exists(),
        }
        self._site.mkdir(exist_ok=True)
        shutil.copy(redirect.__file__, self._site / "sitecustomize.py")
        (self._site / redirect.SETTINGS_FILE).write_text(json.dumps(settings), encoding="utf-8")
        return redirect.Redirect(**settings)

    def environment(self) -> dict[str, str]:
        """The user's, in which whatever leads into their working tree leads into this side."""

        def move(entry: str) -> str:
            if not (os.path.isabs(entry) and os.path.exists(entry)):  # noqa: PTH110, PTH117  (any text may come)
                return entry
            moved = self.moved(Path(entry))
            return f"{moved}{'/' * entry.endswith('/')}" if moved != Path(entry) and moved.exists() else entry

        variables = {
            name: os.pathsep.join(map(move, text.split(os.pathsep))) for name, text in os.environ.items()
        }
        given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        paths = [self._site, *(Path(entry).absolute() for entry in given)]  # which `redirect` moves
        variables["PYTHONPATH"] = os.pathsep.join(map(str, paths))
        # torch builds extensions of one name in one place, and JAX takes most of a GPU that both sides need.
        variables["TORCH_EXTENSIONS_DIR"] = str(self._site / "torch-extensions")
        return {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | variables

    def build(self, command: str, marked: dict[str, str]) -> None:
        """Its output goes to stderr, since stdout may be for JSON. `marked` is for the reaper."""
        variables = self.environment() | marked | {"WARPMETER_SIDE": self.name}
        no_input = subprocess.DEVNULL
        if status := subprocess.call(
            command, shell=True, cwd=self.folder, env=variables, stdin=no_input, stdout=2
        ):
            raise InputError(f"--build ended with status {status} on the {self.name}")


def lay_out(
    root: Path, commit: str, folder: Path, build: str, variable: str
) -> tuple[list[Tree], dict[str, Strays]]:
    """The base and the head in `folder`, ready to run, and for each the check of what it loads."""
    base, head = sides = [Tree(name, folder / name / root.name, root) for name in SIDES]
    copy_working_tree(root, head.root)
    export(root, commit, base.root)
    for side in sides:
        side.mend_links()
    changed, checkouts = changed_files(base.root, head.root), {base.root, head.root, *worktrees(root)}
    installed, sources = installed_copies([*checkouts], changed)
    redirects = {side.name: side.redirect(checkouts | sources) for side in sides}
    if build:
        for side in sides:
            side.build(build, {variable: "build"})
        installed, _ = installed_copies([*checkouts], changed)
    return sides, {name: Strays(each, installed, changed) for name, each in redirects.items()}
