"""Makes a wheel that was built against conda-forge's libraries into a manylinux one.

Usage: bundle_wheel.py WHEEL OUTPUT_FOLDER, inside the conda environment that built it.

auditwheel bundles every library but the compiler's own two, and conda-forge's builds need newer
ones than manylinux promises. So those are first given a private identity. A new name is not
enough: two copies of libstdc++ in one process would still share symbols, and so locale tables.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

from copy_licences import PREFIX, copy_licences

FROM_THE_SYSTEM = "libz."
LIBSTDCXX, LIBGCC = "libstdc++.so.6", "libgcc_s.so.1"
# Of the same lengths, so that nothing in a file moves.
PRIVATE_VERSIONS = {
    LIBSTDCXX: {b"GLIBCXX_": b"EXPARSE_", b"CXXABI_": b"EXPABI_"},
    LIBGCC: {b"GCC_": b"EXP_"},
}
GLOBAL_BINDING, UNIQUE_BINDING, INFO_OFFSET = 1, 10, 4


def run(*command: object, **env: str) -> str:
    arguments = list(map(str, command))
    return subprocess.check_output(arguments, text=True, env=os.environ | env)


def is_elf(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(b"\x7fELF")


def libraries_of(binary: Path) -> set[Path]:
    found = re.findall(r"=> (/\S+)", run("ldd", binary, LD_LIBRARY_PATH=str(PREFIX / "lib")))
    return {
        path
        for path in map(Path, found)
        if path.is_relative_to(PREFIX) and not path.name.startswith(FROM_THE_SYSTEM)
    }


def private(name: str) -> str:
    return name.replace(".so", "-private.so") if name in PRIVATE_VERSIONS else name


def make_private(path: Path) -> None:
    """Renames the compiler's symbol versions, and ends the sharing of its "unique" symbols."""
    run("strip", "--strip-unneeded", path)
    content = bytearray(path.read_bytes())
    with path.open("rb") as file:
        elf = ELFFile(file)
        strings, symbols = (elf.get_section_by_name(name).header for name in (".dynstr", ".dynsym"))
    table = slice(strings.sh_offset, strings.sh_offset + strings.sh_size)
    # A process must unwind with one libgcc, the system's. The new one is only for Highway, which
    # takes its float16 conversions from there and throws nothing.
    replaced = [LIBSTDCXX, *[LIBGCC] * path.name.startswith(("libhwy", "libgcc"))]
    for library in replaced:
        for old, new in PRIVATE_VERSIONS[library].items():
            content[table] = content[table].replace(b"\0" + old, b"\0" + new)
    end = symbols.sh_offset + symbols.sh_size
    for info in range(symbols.sh_offset + INFO_OFFSET, end, symbols.sh_entsize):
        if content[info] >> 4 == UNIQUE_BINDING:
            content[info] = GLOBAL_BINDING << 4 | content[info] & 0xF
    path.write_bytes(content)
    run("patchelf", "--remove-rpath", path)
    for library in replaced:
        run("patchelf", "--replace-needed", library, private(library), path)


def main(wheel: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run("wheel", "unpack", wheel, "--dest", folder)
        [tree] = folder.iterdir()
        binaries = list(filter(is_elf, tree.rglob("*")))
        libraries = set().union(*map(libraries_of, binaries))
        (staged := folder / "lib").mkdir()
        for library in libraries:
            copy = staged / private(library.name)
            binaries.append(Path(shutil.copy(library, copy)))
        for binary in binaries:
            make_private(binary)
        for copy in staged.glob("*-private.so*"):
            run("patchelf", "--set-soname", copy.name, copy)
        copy_licences(libraries, next(tree.glob("*.dist-info")) / "licenses/bundled")
        run("wheel", "pack", tree, "--dest-dir", folder)
        platform = f"manylinux_2_28_{os.uname().machine}"
        repair = ["auditwheel", "repair", "--only-plat", "--plat", platform, "--wheel-dir", output]
        run(*repair, folder / wheel.name, LD_LIBRARY_PATH=str(staged))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
