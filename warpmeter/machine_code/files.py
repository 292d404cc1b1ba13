"""Finding the cubins in libraries, archives, objects, executables, fatbins, wheels and compilers' caches."""

import json
import os
import re
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from warpmeter.errors import InputError, refuse_special_file
from warpmeter.machine_code.elf import ELF, is_cubin, is_cut_short
from warpmeter.machine_code.fatbin import FATBIN, is_debug_information, plain_cubins
from warpmeter.machine_code.kernels import BuiltKernel, OpcodeSamples, read_kernels
from warpmeter.machine_code.names import name_of
from warpmeter.machine_code.tools import in_parallel, run_tool

START_BYTES = 128  # tell what a file is
ARCHIVE = b"!<arch>\n"
WINDOWS_SUFFIXES = (".dll", ".pyd", ".exe", ".obj")
WINDOWS_STARTS = (b"MZ", b"\x64\x86", b"\x64\xaa", b"\0\0\xff\xff")  # an image, and three kinds of object
PTX_KERNEL = re.compile(rb"\.entry\s+([\w$]+)")
CUPY_HASH = re.compile(rb"[0-9a-f]{40}")  # which cupy's cache puts before each cubin
MOST_WHEEL_BYTES = 32 << 30  # of libraries in one wheel, unpacked


class Binary(NamedTuple):
    """A file that may hold cubins."""

    path: Path
    name: str  # by which the other side knows it too
    shown: str  # in a message


def files_in(folder: Path) -> Iterator[Path]:
    """Every regular file in a folder and below it. A link to a folder is not followed."""

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(set(folders) - {".git"})
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names)))


def _may_hold_cubins(name: str, start: bytes) -> bool:
    if name.lower().endswith(WINDOWS_SUFFIXES) and start.startswith(WINDOWS_STARTS):
        return True
    return start.startswith((ELF, FATBIN, ARCHIVE)) and start != ARCHIVE


def _new_folder(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch))


def _binaries_of_wheel(wheel: Binary, scratch: Path) -> list[Binary]:
    """Unpack the libraries of a wheel. Each goes by its path in there, as a wheel's name has a version."""
    folder = _new_folder(scratch)
    try:
        with zipfile.ZipFile(wheel.path) as archive:
            members = []
            for member in archive.infolist():
                with archive.open(member) as opened:
                    if _may_hold_cubins(member.filename, opened.read(START_BYTES)):
                        members.append(member)
            if sum(member.file_size for member in members) > MOST_WHEEL_BYTES:
                raise InputError(f"{wheel.shown}: its libraries have over {MOST_WHEEL_BYTES >> 30} GiB")
            return [
                Binary(
                    Path(archive.extract(member, folder)),
                    member.filename,
                    f"{wheel.shown}: {member.filename}",
                )
                for member in members
            ]
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{wheel.shown}: a damaged wheel ({error}); build or download it again") from None


def _binaries(file: Binary, scratch: Path) -> list[Binary]:
    """What cuobjdump can read of a file: the file itself, the libraries of a wheel, or nothing."""
    with file.path.open("rb") as opened:
        start = opened.read(START_BYTES)
    if file.path.suffix.lower() == ".whl":
        return _binaries_of_wheel(file, scratch)
    if (prefix := CUPY_HASH.match(start)) and is_cubin(start[prefix.end() :]):
        plain = _new_folder(scratch) / "cupy.cubin"
        plain.write_bytes(file.path.read_bytes()[prefix.end() :])
        return [file._replace(path=plain)]
    return [file] if _may_hold_cubins(file.path.name, start) else []


def _damaged(binary: Binary, why: str) -> InputError:
    return InputError(f"{binary.shown}: its machine code cannot be read ({why}); build it again")


def _extract(binary: Binary, scratch: Path) -> list[Path]:
    """Write out each cubin of a file. cuobjdump puts the architecture into its name."""
    with binary.path.open("rb") as opened:
        start = opened.read(START_BYTES)
    if is_cut_short(start, binary.path.stat().st_size):  # in which cuobjdump would find no code, and go on
        raise _damaged(binary, "the file is cut short")
    folder = _new_folder(scratch)
    done = run_tool("cuobjdump", "-xelf", "all", binary.path.absolute(), folder=folder)
    if "Invalid ELF" in done.stderr and (cubins := plain_cubins(binary.path.read_bytes())):
        folder = _new_folder(scratch)
        for number, (arch, content) in enumerate(cubins):
            (folder / f"{number}.sm_{arch}.cubin").write_bytes(content)
        return sorted(folder.iterdir())
    if "Invalid fatbin" in done.stderr and is_debug_information(binary.path.read_bytes()):
        return []
    is_for_the_host = not is_cubin(start) and not start.startswith(FATBIN)
    if done.returncode and not (is_for_the_host and "does not contain device code" in done.stderr):
        raise _damaged(binary, " ".join(done.stderr.replace(str(binary.path.absolute()), "").split())[:200])
    return sorted(folder.iterdir())


def _dynamic_shared_bytes(binary: Binary) -> int:
    """The shared memory that Triton gives a kernel at its launch, which it notes beside the cubin."""
    if binary.path.suffix == ".cubin":
        with suppress(OSError, ValueError, KeyError, TypeError):
            return int(json.loads(binary.path.with_suffix(".json").read_bytes())["shared"])
    return 0


def _kernels(binary: Binary, cubins: Iterable[Path], samples: OpcodeSamples) -> list[BuiltKernel]:
    """A file's kernels, with a copy for each of its objects that has one."""
    dynamic_bytes = _dynamic_shared_bytes(binary)
    kernels = []
    for cubin in cubins:
        try:
            arch = re.findall(r"sm_\d+[af]?", cubin.name)[-1]
            kernels += read_kernels(
                cubin, arch=arch, file=binary.name, dynamic_shared_bytes=dynamic_bytes, samples=samples
            )
        except (struct.error, IndexError, ValueError):
            raise _damaged(binary, "a cubin in it is damaged") from None
    return kernels


def _binaries_in(files: Mapping[str, Path], scratch: Path) -> list[Binary]:
    given = (Binary(path, name, shown=name or str(path)) for name, path in files.items())
    return [binary for file in given for binary in _binaries(file, scratch)]


def kernels_in(files: Mapping[str, Path], scratch: Path, samples: OpcodeSamples) -> list[BuiltKernel]:
    """The kernels in these files, which are given by their names. Their cubins are left in `scratch`."""
    binaries = _binaries_in(files, scratch)
    extracted = in_parallel(lambda binary: _extract(binary, scratch), binaries)
    return [
        kernel
        for binary, cubins in zip(binaries, extracted, strict=True)
        for kernel in _kernels(binary, cubins, samples)
    ]


def ptx_kernels_in(files: Mapping[str, Path], scratch: Path) -> set[str]:
    """The names of the kernels that these files have as PTX."""
    folder = _new_folder(scratch)

    def extract(binary: Binary) -> None:
        run_tool("cuobjdump", "-xptx", "all", binary.path.absolute(), folder=_new_folder(folder))

    in_parallel(extract, _binaries_in(files, scratch))
    symbols = {symbol for ptx in files_in(folder) for symbol in PTX_KERNEL.findall(ptx.read_bytes())}
    return {name_of(symbol.decode()) for symbol in symbols}


def files_at(path: Path) -> dict[str, Path]:
    """The files of a folder by their paths in it, or else the one file, whose name does not matter."""
    refuse_special_file(path)
    if path.is_dir():
        return {file.relative_to(path).as_posix(): file for file in files_in(path)}
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    return {"": path}
