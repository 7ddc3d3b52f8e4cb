"""Gathering options: a flag beats a variable, which beats the file."""

import logging
import re
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from driftcr.config import parsers
from driftcr.config.options import OPTIONS, Config, flag_name, variable_name
from driftcr.errors import InputError, quote, suggest
from driftcr.io.text import decode_text

log = logging.getLogger(__name__)

CONFIG_VARIABLE = "DRIFTCR_CONFIG"
_MAX_FILE_BYTES = 1 << 20
# Kubernetes sets these in every pod beside a Service whose name starts with "driftcr".
_SERVICE_LINK = re.compile(r"_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)$")


def load_config(
    flags: Mapping[str, object], variables: Mapping[str, str], file: Path | None = None
) -> Config:
    """`flags` has None for each flag that was not given."""
    if file is None and variables.get(CONFIG_VARIABLE):
        file = Path(variables[CONFIG_VARIABLE])
    values = _from_file(file) if file else {}
    values |= _from_variables(variables)
    values |= {k: _parse(k, v, flag_name(k)) for k, v in flags.items() if v is not None}
    return Config(**values)


def read_small_text(file: Path, what: str) -> str:
    """A hand-written file, as any common editor saves it."""
    try:
        with file.open("rb") as stream:
            data = stream.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {what} {file}: {error.strerror}.") from error
    if len(data) > _MAX_FILE_BYTES:
        raise InputError(f"{file} is larger than 1 MiB, too large to be {what}.")
    return re.sub(r"\r\n?", "\n", decode_text(data))


def _parse(key: str, value: object, place: str) -> Any:
    try:
        return OPTIONS[key].parse(value)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _from_variables(variables: Mapping[str, str]) -> dict[str, Any]:
    keys = {variable_name(key): key for key in OPTIONS}
    values = {}
    for name, value in variables.items():
        if name in keys and value:
            values[keys[name]] = _parse(keys[name], value, name)
        elif name.startswith("DRIFTCR_") and name not in keys and name != CONFIG_VARIABLE:
            _check_unknown_variable(name)
    return values


def _check_unknown_variable(name: str) -> None:
    """The environment is shared with other programs, so only a likely slip is refused."""
    if _SERVICE_LINK.search(name):
        return
    message = f"Unknown variable {name}.{suggest(name, map(variable_name, OPTIONS))}"
    if get_close_matches(name.removeprefix("DRIFTCR_").lower(), OPTIONS, cutoff=0.7):
        raise InputError(message)
    log.warning("%s", message)


def _from_file(file: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(read_small_text(file, "the config file"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None
    values: dict[str, Any] = {}
    for key, written, value in _entries(document):
        if key not in OPTIONS:
            raise InputError(f"{file}: unknown key {quote(written)}.{suggest(key, OPTIONS)}")
        if key in values:
            raise InputError(f"{file}: the key {quote(key)} is given twice.")
        values[key] = _beside(file, key, _parse(key, value, f"{file}, key {quote(written)}"))
    return values


def _entries(document: dict[str, Any]) -> Iterator[tuple[str, str, object]]:
    for written, value in document.items():
        key = written.replace("-", "_")
        if key in OPTIONS or not isinstance(value, dict) or not value:
            yield key, written, value
        else:
            inner = next(iter(value))
            hint = suggest(f"{key}_{inner}" if key == "kafka" else inner, OPTIONS)
            raise InputError(
                f"Unknown key {quote(f'{written}.{inner}')}: keys stand at the top of the config "
                f"file, outside any section.{hint}"
            )


def _beside(file: Path, key: str, value: Any) -> Any:
    """A relative path in a file starts from that file's folder, wherever the daemon starts."""
    if key == "source" and value != "-" and "://" not in value:
        return str(file.parent / parsers.path(value))
    return file.parent / value if isinstance(value, Path) else value
