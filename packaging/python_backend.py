"""The build backend that pip calls (PEP 517). make builds, and this packs the result as a wheel.

A setting, as in `pip install -C BACKEND=cuda .`, goes to make. auditwheel copies the shared libraries into
the wheel, ICU's data among them, and libmagic's database goes beside them. So do their licences.
"""

import base64
import hashlib
import importlib.metadata
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

Settings = Mapping[str, str] | None

VERSION = re.findall(r' version = "(.*)";', Path("tools/common/version.h").read_text())[0]
NAME = f"weft-{VERSION}"
METADATA = f"""Metadata-Version: 2.1
Name: weft
Version: {VERSION}
Summary: Fast word vectors, language models and translation
Requires-Python: >=3.10
Requires-Dist: numpy>=1.23
Description-Content-Type: text/markdown

{Path("README.md").read_text(encoding="utf-8")}"""

NOT_BUNDLED = r"lib(c|m|z|dl|rt|pthread|stdc\+\+|gcc_s|cublas(Lt)?)"

# For each library, a header and the Debian package that has it.
HEADERS = {
    "CLI/CLI.hpp": "libcli11-dev",
    "archive.h": "libarchive-dev",
    "cblas.h": "libopenblas-dev",
    "fmt/core.h": "libfmt-dev",
    "libdeflate.h": "libdeflate-dev",
    "magic.h": "libmagic-dev",
    "nlohmann/json.hpp": "nlohmann-json3-dev",
    "sentencepiece_trainer.h": "libsentencepiece-dev",
    "simdjson.h": "libsimdjson-dev",
    "unicode/uchar.h": "libicu-dev",
    "zlib.h": "zlib1g-dev",
    "zstd.h": "libzstd-dev",
    "Python.h": "python3-dev",
}


def missing_packages(variables: Mapping[str, str]) -> list[str]:
    tests = "".join(f"#if !__has_include(<{h}>)\n{package}\n#endif\n" for h, package in HEADERS.items())
    compiler = shlex.split(f"{variables.get('CXX', 'g++')} {variables.get('CPPFLAGS', '')}")
    command = [*compiler, "-I", sysconfig.get_path("include"), "-E", "-P", "-x", "c++", "-"]
    try:
        subprocess.run(["make", "--version"], capture_output=True, check=True)
        found = subprocess.run(command, input=tests, stdout=subprocess.PIPE, text=True, check=True)
    except FileNotFoundError:
        return ["make", "g++", *HEADERS.values()]
    return found.stdout.split()


def files_of_wheel(build: Path) -> dict[str, Path]:
    package = Path("python/weft")
    files = {f"weft/{path.name}": path for path in [*package.glob("*.py*"), package / "py.typed"]}
    files[f"weft/_weft{sysconfig.get_config_var('EXT_SUFFIX')}"] = build / "python/weft/_weft.so"
    for tool in Path("tools").glob("*.cpp"):
        files[f"weft/bin/{tool.stem}"] = build / "bin" / tool.stem
    for page in Path("man").glob("*.[1-8]"):
        files[f"{NAME}.data/data/share/man/man{page.suffix[1:]}/{page.name}"] = page
    for database in map(Path, ["/usr/share/misc/magic.mgc", "/usr/share/file/misc/magic.mgc"]):
        if database.exists():
            files["weft.libs/weft-magic.mgc"] = database
    return files | licence_files(files.values())


def output_of(*command: str | Path) -> str:
    """Empty if the program is absent or fails."""
    if shutil.which(command[0]) is None:
        return ""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout if done.returncode == 0 else ""


def licences_of(path: Path) -> list[Path]:
    """The texts of the system's package that has this file. Debian's refer to others in a common folder."""
    owner = output_of("dpkg-query", "--search", f"*/{path.resolve().name}").partition(":")[0]
    notice = Path("/usr/share/doc", owner, "copyright")
    if not notice.is_file():
        return [
            *map(
                Path, re.findall("^/.*", output_of("rpm", "--query", "--licensefiles", "--file", path), re.M)
            )
        ]
    common = re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text(errors="replace"))
    return [notice, *filter(Path.is_file, map(Path, sorted(set(common))))]


def licence_files(packed: Iterable[Path]) -> dict[str, Path]:
    """A folder for each library that the wheel will hold, shared or compiled in."""
    parts = {"CLI11": Path("/usr/include/CLI/CLI.hpp"), "json": Path("/usr/include/nlohmann/json_fwd.hpp")}
    for path in packed:
        if path.suffix == ".so" or path.parent.name == "bin":
            parts |= {
                name: Path(at) for name, at in re.findall(r"(\S+)\.so\S* => (/\S+)", output_of("ldd", path))
            }
    texts = {name: licences_of(path) for name, path in parts.items() if not re.fullmatch(NOT_BUNDLED, name)}
    texts["nanobind"] = [
        Path(f.locate()) for f in importlib.metadata.files("nanobind") or () if "LICENSE" in f.name
    ]
    if missing := [name for name, found in texts.items() if not found]:
        print(f"warning: no licence was found for {', '.join(missing)}; add it before you pass the wheel on")
    return {f"{NAME}.dist-info/licenses/{name}/{text.name}": text for name in texts for text in texts[name]}


def write_wheel(folder: Path, files: Mapping[str, Path]) -> Path:
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    tag = f"{python}-{python}{sys.abiflags}-{re.sub('[-.]', '_', sysconfig.get_platform())}"
    info = f"{NAME}.dist-info"
    record = f"{info}/RECORD,,\n"
    wheel = folder / f"{NAME}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:

        def add(name: str, content: bytes) -> str:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if "/bin/" in name or "/scripts/" in name else 0o100644) << 16
            archive.writestr(entry, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            return f"{name},sha256={digest},{len(content)}\n"

        for name, path in sorted(files.items()):
            record += add(name, path.read_bytes())
            if name.startswith("weft/bin/"):
                record += add(f"{NAME}.data/scripts/{path.name}", LAUNCHER.format(tool=path.name).encode())
        record += add(f"{info}/METADATA", METADATA.encode())
        record += add(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode())
        add(f"{info}/RECORD", record.encode())
    return wheel


# A tool lies inside the package, where it finds the libraries. This starts it without importing NumPy.
LAUNCHER = """#!python
import importlib.util, os, sys

package = importlib.util.find_spec("weft").submodule_search_locations[0]
os.execv(package + "/bin/{tool}", sys.argv)
"""


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: object = None
) -> str:
    settings = dict(config_settings or {})
    variables = os.environ | settings
    if missing := missing_packages(variables):
        sys.exit(f"weft cannot be built yet. On Debian or Ubuntu, run: apt-get install {' '.join(missing)}")
    build = Path(settings.setdefault("BUILD", f"build/{variables.get('BACKEND', 'cpu')}"))
    tools = [build / "bin" / tool.stem for tool in Path("tools").glob("*.cpp")]
    arguments = [f"{name}={value}" for name, value in ({"PYTHON": sys.executable} | settings).items()]
    if subprocess.run(["make", *arguments, "python", *tools], check=False).returncode != 0:
        sys.exit("weft could not be built; the messages of make are above")

    with tempfile.TemporaryDirectory() as scratch:
        plain, whole = write_wheel(Path(scratch), files_of_wheel(build)), Path(scratch) / "whole"
        # cuBLAS is half a gigabyte, and stays the system's.
        options = ["--exclude", "libcublas*", "--zip-compression-level", "1", "--wheel-dir", str(whole)]
        subprocess.run([sys.executable, "-m", "auditwheel", "repair", *options, plain], check=True)
        (wheel,) = whole.iterdir()
        (Path(wheel_directory) / wheel.name).write_bytes(wheel.read_bytes())
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / f"{NAME}.tar.gz"
        subprocess.run(["packaging/dist.sh", source], check=True)
        with tarfile.open(source) as old, tarfile.open(Path(sdist_directory) / source.name, "w:gz") as new:
            for member in old:
                if member.name != f"{NAME}/PKG-INFO":
                    new.addfile(member, old.extractfile(member))
            info = tarfile.TarInfo(f"{NAME}/PKG-INFO")
            info.size = len(METADATA.encode())
            new.addfile(info, io.BytesIO(METADATA.encode()))
    return source.name
