"""Load the user's package index settings, without those that affect version resolution.

By default uv also applies a project's overrides, constraints and dates, and so could install other versions than those
requested. It therefore gets a configuration file and environment variables limited to the keys listed here.
"""

import configparser
import os
import sys
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import site_config_dir, user_config_dir

from ..errors import InputError

TomlTable = dict[str, Any]

LOCATIONS = ("index", "index-url", "extra-index-url", "find-links")
FORWARDED_KEYS = (
    *LOCATIONS,
    *("no-index", "index-strategy", "keyring-provider", "allow-insecure-host", "native-tls", "system-certs"),
    *("http-proxy", "https-proxy", "no-proxy", "offline", "cache-dir", "no-cache", "link-mode"),
    *("python-downloads", "python-install-mirror"),
)
# These are prefixes: UV_INDEX also covers UV_INDEX_URL, and each named index's user name and password.
LOCATION_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
FORWARDED_VARIABLES = (
    *LOCATION_VARIABLES,
    *("UV_KEYRING_", "UV_CREDENTIALS_", "UV_INSECURE_HOST", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_TLS_", "UV_HTTP_"),
    *("UV_OFFLINE", "UV_CACHE_DIR", "UV_NO_CACHE", "UV_LINK_MODE", "UV_CONCURRENT_"),
    *("UV_PYTHON_INSTALL_", "UV_PYTHON_DOWNLOADS"),
)
# pip's options that uv takes from the environment.
PIP_AS_VARIABLES = {
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
# The spellings that both pip and uv accept.
TRUE_STRINGS = ("y", "yes", "t", "true", "on", "1")
FALSE_STRINGS = ("n", "no", "f", "false", "off", "0")


@dataclass(frozen=True, repr=False)  # an index's address may hold a password
class IndexConfiguration:
    """`settings` are the contents of a uv.toml, and `variables` are all the environment variables of uv's process."""

    settings: TomlTable
    variables: dict[str, str]

    @property
    def locations(self) -> str:
        """A cache key that changes when the package sources do."""
        variables = sorted(item for item in self.variables.items() if item[0].startswith(LOCATION_VARIABLES))
        return repr(([self.settings.get(key) for key in (*LOCATIONS, "no-index")], variables))


def load_index_configuration() -> IndexConfiguration:
    """Merge uv's settings in uv's order of precedence, with pip's as the fallback for those that are unset."""
    settings: TomlTable = {}
    for directory, table in _read_uv_tables():
        # As for `uv pip`, the pip table outranks the file's top level.
        forwarded = {key: value for key, value in (table | table.get("pip", {})).items() if key in FORWARDED_KEYS}
        for key, value in _resolve_paths(forwarded, directory).items():
            settings[key] = [*settings.get(key, []), *value] if isinstance(value, list) else settings.get(key, value)
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("UV_") or name.startswith(FORWARDED_VARIABLES)
    }
    pip = _read_pip_options()
    uv_has_index = any(key in settings for key in LOCATIONS) or any(name in variables for name in LOCATION_VARIABLES)
    if uv_has_index:
        pip.pop("no-index", None)
    from_pip = {name: pip[option] for option, name in PIP_AS_VARIABLES.items() if pip.get(option)}
    return IndexConfiguration(_resolve_paths(_translate_pip_options(pip), Path.cwd()) | settings, from_pip | variables)


def _read_uv_tables() -> Iterator[tuple[Path, TomlTable]]:
    """Yield the directory and table of the project's, the user's and the system's uv configuration."""
    if explicit_file := os.environ.get("UV_CONFIG_FILE"):
        yield Path(explicit_file).absolute().parent, _read_toml(Path(explicit_file))
        return
    if os.environ.get("UV_NO_CONFIG", "").lower() in TRUE_STRINGS:
        return
    if project := _find_project_table(Path.cwd()):
        yield project
    if os.name == "nt":
        user, system = [os.environ.get("APPDATA", "")], [os.environ.get("PROGRAMDATA", "")]
    else:
        user = [os.environ.get("XDG_CONFIG_HOME") or str(Path.home() / ".config")]
        system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep), "/etc"]
    for directories in (user, system):
        files = (Path(directory, "uv", "uv.toml") for directory in directories)
        if file := next(filter(Path.is_file, files), None):
            yield file.parent, _read_toml(file)


def _find_project_table(start: Path) -> tuple[Path, TomlTable] | None:
    """Return the nearest uv configuration at or above `start`. A workspace member uses that of its root."""
    tables = {
        directory: _read_toml(directory / "pyproject.toml").get("tool", {}).get("uv")
        for directory in (start, *start.parents)
        if (directory / "pyproject.toml").is_file()
    }
    project = next(iter(tables), start)
    for root, table in tables.items():
        members = (table or {}).get("workspace", {}).get("members", [])
        if any(project in root.glob(pattern) for pattern in members if pattern != "."):
            start = root
    for directory in (start, *start.parents):
        if (directory / "uv.toml").is_file():
            return directory, _read_toml(directory / "uv.toml")
        if (table := tables.get(directory)) is not None:
            return directory, table
    return None


def _read_toml(path: Path) -> TomlTable:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} may name your package index, but is not TOML in UTF-8: {error}") from None


def _resolve_paths(settings: TomlTable, directory: Path) -> TomlTable:
    """Make relative paths absolute from `directory`, because the settings are written to a file elsewhere."""

    def resolve_location(location: Any) -> Any:
        if isinstance(location, list):
            return [resolve_location(item) for item in location]
        if isinstance(location, dict):
            # Drop an index's own cutoff date, which affects resolution.
            fields = {key: value for key, value in location.items() if key != "exclude-newer"}
            return fields | {"url": resolve_location(location.get("url", ""))}
        return location if ":/" in location else str(directory / Path(location).expanduser())

    return {
        key: resolve_location(value) if key in (*LOCATIONS, "cache-dir") else value for key, value in settings.items()
    }


def _read_pip_options() -> dict[str, str]:
    """Return what `pip install` would use.

    As in pip/_internal/cli/parser.py: within a section, each file overrides those before it. Then empty values are
    dropped, `install` overrides `global`, and the environment overrides both.
    """
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _list_pip_config_files():
        parser = configparser.RawConfigParser()
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError) as error:
            raise InputError(f"pip's configuration {path} cannot be read: {str(error).splitlines()[0]}") from None
        for name in sections.keys() & parser.sections():
            sections[name] |= {_normalize_pip_key(key): value for key, value in parser.items(name)}
    environment = {_normalize_pip_key(key[4:]): value for key, value in os.environ.items() if key.startswith("PIP_")}
    return {key: value for section in (*sections.values(), environment) for key, value in section.items() if value}


def _list_pip_config_files() -> list[Path]:
    """Return the files in increasing precedence, as `Configuration.iter_config_files` of pip does."""
    explicit_file = os.environ.get("PIP_CONFIG_FILE", "")
    if explicit_file == os.devnull:
        return []
    site_directories = site_config_dir("pip", appauthor=False, multipath=True).split(os.pathsep)
    user_directory = Path(user_config_dir("pip", appauthor=False, roaming=True))
    if sys.platform == "darwin" and not user_directory.is_dir():
        user_directory = Path.home() / ".config/pip"
    directories: list[str | Path] = [*site_directories, *([] if sys.platform in ("darwin", "win32") else ["/etc"])]
    # An explicit file replaces the user's, but not the system's or the site's.
    if not (explicit_file and Path(explicit_file).exists()):
        directories += [Path.home() / ("pip" if os.name == "nt" else ".pip"), user_directory]
    file_name = "pip.ini" if os.name == "nt" else "pip.conf"
    paths = [Path(directory, file_name) for directory in (*directories, sys.prefix)]
    return [*paths, Path(explicit_file)] if explicit_file else paths


def _normalize_pip_key(key: str) -> str:
    return key.lower().replace("_", "-").removeprefix("--")


def _parse_pip_boolean(options: Mapping[str, str], key: str) -> bool:
    value = options.get(key, "0").lower()
    if value not in (*TRUE_STRINGS, *FALSE_STRINGS):
        raise InputError(f"pip's option {key} is {options[key]!r}; expected yes or no, true or false, or 1 or 0")
    return value in TRUE_STRINGS


def _translate_pip_options(pip: Mapping[str, str]) -> TomlTable:
    """Return the uv settings that are equivalent to pip's options."""
    # pip ignores a missing find-links directory, whereas uv fails.
    links = [link for link in pip.get("find-links", "").split() if ":/" in link or Path(link).expanduser().exists()]
    extra_index_urls = pip.get("extra-index-url", "").split()
    settings = {
        "index-url": pip.get("index-url"),
        "extra-index-url": extra_index_urls,
        "index-strategy": "unsafe-best-match"
        if extra_index_urls
        else None,  # pip looks in every index for the best version
        "find-links": links,
        "no-index": _parse_pip_boolean(pip, "no-index"),
        "allow-insecure-host": pip.get("trusted-host", "").split(),
    }
    return {key: value for key, value in settings.items() if value}
