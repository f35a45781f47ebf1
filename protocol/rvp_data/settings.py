"""TOML files that people edit."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from rvp_data.home import write_private
from rvp_protocol.errors import BadInput

T = TypeVar("T", bound=msgspec.Struct)

MAX_SETTINGS_BYTES = 64 << 10


def check_settings(values: Mapping[str, object], kind: type[T], where: str) -> T:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise BadInput(f"{where}: {str(error).replace(' - at `$.', ', in `')}") from None


def read_values(path: Path) -> dict[str, object]:
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise BadInput(f"{path} is larger than {MAX_SETTINGS_BYTES >> 10} KiB. Is it the right file?")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise BadInput(f"Can't read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None


def read_settings(path: Path, kind: type[T]) -> T:
    return check_settings(read_values(path), kind, str(path))


def write_settings(path: Path, settings: msgspec.Struct, comments: Mapping[str, str]) -> None:
    import tomlkit

    document = tomlkit.document()
    for key, value in msgspec.to_builtins(settings).items():
        if value is not None:
            if key in comments:
                document.add(tomlkit.nl()).add(tomlkit.comment(comments[key]))
            document.add(key, value)
    write_private(path, document.as_string().encode())
