"""The two sides of `compare` as folders of their own. The user's repository is only ever read."""

import filecmp
import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import warpmeter
from warpmeter.errors import InputError
from warpmeter.git import SUBMODULE_MODE, GitError, environment_outside_git, git, working_files
from warpmeter.machine_code.files import files_at
from warpmeter.record import Json
from warpmeter.reports.compare.settings import Settings, read_settings
from warpmeter.runner import redirect
from warpmeter.runner.build_products import build_products, modification_times
from warpmeter.runner.installed import installed_copies, project_names
from warpmeter.runner.job import ImportRules
from warpmeter.runner.reaper import Scratch

# The sides' names are of one length, since a path's length moves a process's stack.
BASE = "base"
HEAD = "head"
# Each side has its own caches, which then hold just its machine code. torch would also build the extensions
# of both in one place.
CACHE_VARIABLES = {
    "TORCH_EXTENSIONS_DIR": "torch-extensions",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "TRITON_CACHE_DIR": "triton",
    "CUPY_CACHE_DIR": "cupy",
}


def commit_of(root: Path, revision: str, advice: str) -> str:
    """The id of the commit that a revision names. If there is none, the refusal gives `advice`."""
    try:
        return git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        raise InputError(f"{revision!r} is not a commit of {root}; {advice}") from None


def _worktrees(root: Path) -> set[Path]:
    lines = git(root, "worktree", "list", "--porcelain").splitlines()
    listed = (line.removeprefix("worktree ") for line in lines if line.startswith("worktree "))
    return {root, *(Path(path).resolve() for path in listed)}


def copy_working_tree(root: Path, to: Path) -> None:
    """Copy what git tracks or would add. Ignored files stay behind, since the base could not have them."""
    names = working_files(root)
    environments = tuple(name.removesuffix("pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg"))
    to.mkdir(parents=True, exist_ok=True)
    for name in sorted(set(names)):
        source = root / name
        target = to / name
        if name.startswith(environments) or "__pycache__" in source.parts:  # numba's cache there may be stale
            continue
        if source.is_symlink() or source.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target, follow_symlinks=False)
        elif (source / ".git").exists():
            copy_working_tree(source, target)


def export(root: Path, commit: str, to: Path) -> None:
    """Write out a commit's files, with those of each submodule that the working tree has checked out."""
    to.mkdir(parents=True, exist_ok=True)
    index = to.with_name(f"{to.name}.warpmeter-index")
    our_index = {"GIT_INDEX_FILE": str(index)}
    git(root, "read-tree", commit, variables=our_index)
    git(root, "checkout-index", "--all", f"--prefix={to.as_posix()}/", variables=our_index)
    index.unlink()
    for entry in git(root, "ls-tree", "-r", "-z", commit).split("\0")[:-1]:
        description, name = entry.split("\t", 1)
        mode, _, pinned = description.split()
        if mode == SUBMODULE_MODE and (root / name / ".git").exists():
            export(root / name, commit_of(root / name, pinned, "fetch it in that submodule"), to / name)


def _files(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name).relative_to(folder).as_posix() for name in names)


def changed_files(base: Path, head: Path) -> list[str]:
    names = sorted({*_files(base), *_files(head)})
    _, different, on_one_side = filecmp.cmpfiles(base, head, names, shallow=False)
    return [*different, *on_one_side]


@dataclass(frozen=True)
class Checkout:
    """One side's files."""

    name: str  # BASE or HEAD
    root: Path
    original: Path  # the root of the user's working tree

    def moved(self, path: Path) -> Path:
        """Where a path of the user's working tree is on this side. Any other stays."""
        real = path.resolve()
        return self.root / real.relative_to(self.original) if real.is_relative_to(self.original) else path

    def _links(self) -> list[Path]:
        walk = os.walk(self.root)
        paths = (Path(parent, name) for parent, folders, files in walk for name in (*folders, *files))
        return [path for path in paths if path.is_symlink()]

    def mend_links(self) -> None:
        """Make a link into the working tree lead into this side, and one that leaves it lead where it did."""
        for link in self._links():
            original_folder = self.original / link.parent.relative_to(self.root)
            target = Path(os.path.normpath(original_folder / link.readlink()))
            if link.readlink().is_absolute() or not target.is_relative_to(self.original):
                link.unlink()
                link.symlink_to(self.moved(target))

    @property
    def working_folder(self) -> Path:
        """This side's copy of the user's current folder, or else its root."""
        folder = self.moved(Path.cwd())
        return folder if folder.is_relative_to(self.root) and folder.is_dir() else self.root

    @property
    def _site(self) -> Path:
        return self.root.with_name(f"{self.root.name}.site")

    @property
    def caches(self) -> Path:
        """The folder of what this side compiles as it runs."""
        return self._site / "caches"

    def settings(self) -> Settings:
        """This side's settings for the gate. Damaged ones count as none, or nobody could mend them."""
        try:
            return read_settings(Path.cwd(), self.moved)
        except InputError:
            return Settings()

    def install_redirect(self, checkouts: Iterable[Path]) -> Json:
        """Have this side's processes import its files in place of the other checkouts'. Give the settings."""
        settings: Json = {
            "root": str(self.root),
            "others": [str(checkout) for checkout in checkouts if checkout != self.root],
            "home": str(Path(warpmeter.__file__).parent.parent),
            "packaged": bool(project_names(self.root)) or (self.root / "setup.py").exists(),
        }
        self._site.mkdir(exist_ok=True)
        shutil.copy(redirect.__file__, self._site / "sitecustomize.py")
        (self._site / redirect.SETTINGS_FILE).write_text(json.dumps(settings), encoding="utf-8")
        return settings

    def _moved_text(self, text: str) -> str:
        """An entry of an environment variable, moved to this side if it is a path that this side has."""
        if not (os.path.isabs(text) and os.path.exists(text)):  # noqa: PTH110, PTH117  (any text may come)
            return text
        moved = self.moved(Path(text))
        if moved == Path(text) or not moved.exists():
            return text
        return f"{moved}/" if text.endswith("/") else str(moved)

    def environment(self) -> dict[str, str]:
        """The user's environment, in which whatever leads into their working tree leads into this side."""
        variables = {
            name: os.pathsep.join(map(self._moved_text, text.split(os.pathsep)))
            for name, text in environment_outside_git().items()
        }
        given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        paths = [self._site, *(Path(entry).absolute() for entry in given)]  # which `redirect` moves
        variables["PYTHONPATH"] = os.pathsep.join(map(str, paths))
        if self.root.is_relative_to(self.original):  # as it is with TMPDIR there
            variables["GIT_CEILING_DIRECTORIES"] = str(self.root.parent)
            variables["TMPDIR"] = str(self.root.parent)
        variables |= {name: str(self.caches / folder) for name, folder in CACHE_VARIABLES.items()}
        variables.pop("CUPY_CACHE_IN_MEMORY", None)
        variables.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or one side takes most of the GPU
        return variables

    def build(self, command: str, scratch: Scratch) -> None:
        """Run the user's shell command here. Its output goes to stderr, since stdout may be for JSON."""
        variables = self.environment() | {scratch.variable: "build", "WARPMETER_SIDE": self.name}
        status = subprocess.call(
            command, shell=True, cwd=self.working_folder, env=variables, stdin=subprocess.DEVNULL, stdout=2
        )
        if status:
            raise InputError(f"--build ended with status {status} on the {self.name}")


class Checkouts(NamedTuple):
    """Both sides' files, ready to run."""

    base: Checkout
    head: Checkout
    changed: list[str]  # the files in which they differ
    import_rules: dict[Checkout, ImportRules]
    unbuilt_times: dict[Checkout, dict[str, int]]  # when each file was written, before the build

    def products(self, side: Checkout) -> dict[str, Path]:
        """The files that a side has made so far, in its checkout and in its caches, by their names."""
        cached = files_at(side.caches) if side.caches.exists() else {}
        return build_products(side.root, self.unbuilt_times[side], set(self.changed)) | cached


def hide_from_repository(scratch: Scratch, root: Path) -> None:
    """With TMPDIR inside the repository, hide the sides from git, and the repository from pytest."""
    if scratch.folder.is_relative_to(root):
        (scratch.folder / ".gitignore").write_text("*\n", encoding="utf-8")
        (scratch.folder / "pytest.ini").touch()


def make_ready(
    base: Checkout,
    head: Checkout,
    changed: list[str],
    build: str,
    unbuilt: Sequence[Checkout],
    scratch: Scratch,
) -> Checkouts:
    """Have each side import its own files, and run any `build` command in those that are `unbuilt`."""
    known = {base.root, head.root, *_worktrees(base.original)}
    installed = installed_copies(known, changed)
    redirects = {side: side.install_redirect(known | installed.sources) for side in (base, head)}
    unbuilt_times = {side: modification_times(side.root) for side in unbuilt}
    if build:
        for side in unbuilt:
            side.build(build, scratch)
        installed = installed_copies(known, changed)
    files = [str(file) for file in installed.files]
    import_rules = {
        side: ImportRules(redirect=settings, installed=files, changed=changed)
        for side, settings in redirects.items()
    }
    return Checkouts(base, head, changed, import_rules, unbuilt_times)


def check_out(root: Path, base_commit: str, build: str, scratch: Scratch) -> Checkouts:
    """Copy a commit and the working tree into the scratch folder, and run any `build` command in each."""
    base = Checkout(BASE, root=scratch.folder / BASE / root.name, original=root)
    head = Checkout(HEAD, root=scratch.folder / HEAD / root.name, original=root)
    hide_from_repository(scratch, root)
    copy_working_tree(root, head.root)
    export(root, base_commit, base.root)
    base.mend_links()
    head.mend_links()
    return make_ready(base, head, changed_files(base.root, head.root), build, [base, head], scratch)
