"""Build and cache environments, and verify on every use that each satisfies its specification."""

import json
import shutil
import subprocess
import time
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from filelock import FileLock
from packaging.utils import canonicalize_name

from ..execution.code import get_cache_directory
from ..execution.process import COMPILE_CACHE_DIRECTORY
from .index import load_index_configuration
from .record import EnvironmentRecord
from .specification import EnvironmentSpecification
from .uv import EnvironmentSetupError, find_interpreters, get_interpreter_path, run_uv

# A missing wheel of one of these means an unsupported Python version, and a source build would take an hour to fail.
WHEELS_ONLY = ("numpy", "scipy", "pandas", "numba", "llvmlite", "nutpie", "h5py", "jaxlib")
# Without a date, an open requirement may mean a newer release tomorrow.
STALE_SECONDS = 24 * 3600
# Holds a digest of the installed packages. Its modification time is that of the last check for newer releases.
DIGEST_FILE = "receipt"
_LIST_PACKAGES = """
import hashlib, importlib.metadata, json
for package in importlib.metadata.distributions():
    files = [line for line in (package.read_text("RECORD") or "").splitlines() if ".dist-info/" not in line]
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    editable = origin.get("dir_info", {}).get("editable", False)
    digest = hashlib.sha256(repr(sorted(files)).encode()).hexdigest()
    print(json.dumps([package.metadata["Name"] or "unnamed", package.version, bool(origin), editable, digest]))
"""


@dataclass(frozen=True, order=True)
class InstalledPackage:
    """A distribution in an environment. A `direct` one came from a path or URL, so may change at the same version."""

    name: str
    version: str
    direct: bool
    editable: bool
    files_digest: str


def prepare_environment(specification: EnvironmentSpecification) -> EnvironmentRecord:
    """Build or update the environment of `specification`, and return its record.

    An existing interpreter is only inspected. A failure is returned in the record's `problem`, not raised.
    """
    try:
        python = specification.interpreter or _get_cached_interpreter(specification)
    except EnvironmentSetupError as error:
        return EnvironmentRecord(asked=str(specification), problem=f"It will not install: {error}")
    try:
        packages = list_installed_packages(python)
    except EnvironmentSetupError as error:
        return EnvironmentRecord(asked=str(specification), python=python, problem=str(error))
    return EnvironmentRecord(
        asked=str(specification),
        python=python,
        freeze=[f"{package.name}=={package.version}" for package in packages],
        contents=None if any(package.editable for package in packages) else _compute_digest(packages),
        problem=None if specification.interpreter else find_unmet_requirement(specification, packages),
    )


def compute_environment_digest(environment: EnvironmentRecord) -> str:
    """Return a digest of the installed packages. Workers report an editable package's files separately, as sources."""
    return _compute_digest((environment.freeze, environment.contents))


def list_installed_packages(python: str) -> list[InstalledPackage]:
    """Return the packages of the interpreter `python`. Raise EnvironmentSetupError if it does not run."""
    try:
        process = subprocess.run([python, "-I", "-c", _LIST_PACKAGES], capture_output=True, text=True, check=False)
    except OSError as error:
        raise EnvironmentSetupError(f"Its Python will not run: {error}") from None
    if process.returncode:
        raise EnvironmentSetupError(f"Its Python will not run: {process.stderr.strip()[-300:]}")
    # A sitecustomize module may print lines of its own.
    return sorted(
        {InstalledPackage(*json.loads(line)) for line in process.stdout.splitlines() if line.startswith('["')}
    )


def find_unmet_requirement(specification: EnvironmentSpecification, packages: list[InstalledPackage]) -> str | None:
    """Describe the first named requirement that `packages` do not satisfy, if any. This check is independent of uv."""
    versions = {canonicalize_name(package.name): package.version for package in packages}
    requirements = specification.list_named_requirements()
    overridden = canonicalize_name(requirements[0].name) if specification.override else None
    for index, requirement in enumerate(requirements):
        name = canonicalize_name(requirement.name)
        if requirement.marker or (name == overridden and index > 0):
            continue
        if name not in versions or not requirement.specifier.contains(versions[name], prereleases=True):
            installed = f"{name} {versions[name]}" if name in versions else f"no {name}"
            return f"It is not what was asked for: it has {installed}, which does not meet {requirement}."
    return None


def _get_cached_interpreter(specification: EnvironmentSpecification) -> str:
    """Return the interpreter of an up-to-date cached environment, trying each base Python until one succeeds."""
    files = [path.read_bytes() for path in specification.list_requirement_files()]
    # Paths inside a requirements file are relative to the working directory.
    working_directory = str(Path.cwd()) if files else None
    cache_key_fields = (
        specification.build_install_arguments(),
        files,
        working_directory,
        specification.as_of,
        specification.python,
        specification.override,
        load_index_configuration().locations,
    )
    root = get_cache_directory() / "environments"
    root.mkdir(parents=True, exist_ok=True)
    key = _compute_digest(cache_key_fields)
    base_interpreters = {
        root / f"{key}-{version}": base for version, base in find_interpreters(specification.python).items()
    }
    failures = []
    with FileLock(root / f"{key}.lock"):
        for directory in sorted(base_interpreters, key=lambda directory: not (directory / DIGEST_FILE).exists()):
            try:
                return _synchronize_environment(directory, base_interpreters[directory], specification)
            except EnvironmentSetupError as error:
                failures.append(error)
                if not (directory / DIGEST_FILE).exists():
                    shutil.rmtree(directory, ignore_errors=True)
    raise failures[0]


def _synchronize_environment(directory: Path, base_interpreter: str, specification: EnvironmentSpecification) -> str:
    """Create or update the environment in `directory` unless it is current, and return its interpreter."""
    python, digest_file = str(get_interpreter_path(directory)), directory / DIGEST_FILE

    def install(*options: str) -> str:
        # As in pip. By default, uv pairs the newest NumPy with a pre-release of numba that cannot compile.
        common_options = ["--prerelease=explicit", "--exact", *(f"--only-binary={name}" for name in WHEELS_ONLY)]
        if specification.as_of:
            common_options.append(f"--exclude-newer={specification.as_of}")
        overrides = [specification.override] if specification.override else []
        arguments = [*common_options, *options, *specification.build_install_arguments()]
        return run_uv("pip", "install", "--python", python, *arguments, overrides=overrides).stderr

    def is_stale() -> bool:
        return not specification.as_of and time.time() - digest_file.stat().st_mtime > STALE_SECONDS

    def is_satisfied() -> bool:
        """Ask uv, offline, whether the requirements and the files that they include are already installed."""
        try:
            return "Would make no changes" in install("--dry-run", "--offline")
        except EnvironmentSetupError:
            return False

    recorded_digest = digest_file.read_text() if digest_file.exists() and Path(python).exists() else None
    before = list_installed_packages(python) if recorded_digest else []
    reinstall_options = [f"--reinstall-package={package.name}" for package in before if package.direct]
    if recorded_digest != _compute_digest(before):  # new, interrupted, or modified externally
        run_uv("venv", "--clear", "--no-project", "--python", base_interpreter, str(directory))
        install("--compile-bytecode")
    elif reinstall_options or is_stale() or not is_satisfied():
        install("--upgrade", *reinstall_options)
    else:
        return python
    after = list_installed_packages(python)
    if after != before or any(package.editable for package in after):
        # PyTensor's cache does not notice every change to the code that filled it.
        shutil.rmtree(directory / COMPILE_CACHE_DIRECTORY, ignore_errors=True)
    (directory / COMPILE_CACHE_DIRECTORY).mkdir(exist_ok=True)
    digest_file.write_text(_compute_digest(after))
    return python


def _compute_digest(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:16]
