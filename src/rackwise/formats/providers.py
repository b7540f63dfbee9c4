"""`${provider:[path:]key}` in client properties, as Kafka's file, directory and environment providers resolve it.

Kafka leaves a reference that it cannot resolve as it is, and then sends it as the password. Here that is an error.
"""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from rackwise.formats.files import LARGEST_SETTINGS, read_text
from rackwise.formats.properties import read_properties
from rackwise.model.connection import Secret
from rackwise.model.errors import BadInput

_REFERENCE = re.compile(r"\$\{([^}:]*+):(?:([^}:]*+):)?([^}]*+)\}")
_PACKAGE = "org.apache.kafka.common.config.provider"
_USUAL_NAMES = {"file": "FileConfigProvider", "directory": "DirectoryConfigProvider", "env": "EnvVarConfigProvider"}
Parameters = Mapping[str, str]


def resolved(key: str, properties: Mapping[str, str]) -> str:
    """A property's value, as a `Secret` if it held a reference. What a provider gives is not searched for more."""
    value = properties[key]
    if isinstance(value, Secret):
        return value
    end = value.rfind("}") + 1  # searching past it would take quadratic time
    text, references = _REFERENCE.subn(lambda reference: _look_up(key, reference, properties), value[:end])
    if not references:
        return value
    # To us an empty value is one that is not set, which would bring in another login or other authorities.
    if not (text := (text + value[end:]).strip()) and not re.fullmatch(r"ssl\.\w+\.password", key):
        raise BadInput(f"What {key} refers to is empty. Fill it in, or write the property without a reference.")
    return Secret(text)


def _look_up(key: str, reference: re.Match[str], properties: Mapping[str, str]) -> str:
    name, path, variable = reference.groups("")
    prefix, listed = f"config.providers.{name}", re.split(r"\s*,\s*", properties.get("config.providers", "").strip())
    if not name or name not in listed or f"{prefix}.class" not in properties:
        raise _undeclared(key, name, listed)
    provider = _PROVIDERS.get(properties[f"{prefix}.class"].strip())
    if provider is None:
        raise BadInput(
            f"{key} needs {prefix}.class, which rackwise cannot run. It has {', '.join(_USUAL_NAMES.values())}, "
            f"from {_PACKAGE}."
        )
    own = f"{prefix}.param."
    parameters = {each.removeprefix(own): text for each, text in properties.items() if each.startswith(own)}
    try:
        return provider(path, variable, parameters)
    except BadInput as error:
        # In a shell's ${env:NAME:-default}, what follows the name is the secret itself.
        quoted = f"${{{name}:{path}:...}}" if path and provider is _from_environment else reference[0]
        raise BadInput(f"Cannot resolve {quoted} in {key}. {error}") from None


def _undeclared(key: str, name: str, listed: list[str]) -> BadInput:
    """The text may be a password that only looks like a reference, so only a name known from elsewhere is quoted."""
    if name in _USUAL_NAMES or (name and name in listed):
        return BadInput(
            f"{key} refers to the provider {name!r}, which is not set up. List it in config.providers, and set "
            f"config.providers.{name}.class={_PACKAGE}.{_USUAL_NAMES.get(name, 'CLASS')}."
        )
    return BadInput(
        f"{key} holds a ${{provider:...}} reference that config.providers does not list. List the provider; if the "
        "text is meant as it stands, put it in a file and refer to that."
    )


def _from_file(path: str, variable: str, parameters: Parameters) -> str:
    entries = read_properties(_allowed(path, parameters))
    if variable not in entries:
        raise BadInput("The file has no such key. Add it, or correct the reference.")
    return entries[variable]


def _from_directory(path: str, variable: str, parameters: Parameters) -> str:
    if not path or "/" in variable:
        raise BadInput("Write it as ${PROVIDER:DIRECTORY:FILE}, with a file that is directly in the directory.")
    return read_text(_allowed(path, parameters) / variable, LARGEST_SETTINGS).rstrip("\n")


def _from_environment(path: str, variable: str, parameters: Parameters) -> str:
    if path:
        raise BadInput("This provider takes no path and no default. Write it as ${PROVIDER:VARIABLE}.")
    try:
        allowed = re.fullmatch(parameters.get("allowlist.pattern", ".*"), variable)
    except (re.error, RecursionError, OverflowError):
        raise BadInput("The provider's allowlist.pattern is not a regular expression. Correct it.") from None
    if not allowed:
        raise BadInput("The provider's allowlist.pattern does not match that name. Correct one of them.")
    if variable not in os.environ:
        raise BadInput("The variable is not set. Export it.")
    try:
        return os.fsencode(os.environ[variable]).decode()
    except UnicodeError:
        raise BadInput("The variable is not UTF-8 text. Set it again.") from None


def _allowed(path: str, parameters: Parameters) -> Path:
    """The path, if the provider's allowed.paths has it. Links are followed before the check, as in Kafka 4."""
    if not path or "\0" in path:
        raise BadInput("It names no path. Write it as ${PROVIDER:PATH:KEY}.")
    if not (listed := parameters.get("allowed.paths")):
        return Path(path)
    roots = [Path(each.strip()) for each in listed.split(",") if each.strip()]
    if not all(root.is_absolute() and os.path.exists(root) for root in roots):  # noqa: PTH110 - this one never raises
        raise BadInput("Each of the provider's allowed.paths must be absolute, and exist. Correct them.")
    real = Path(os.path.realpath(path))
    if not any(real.is_relative_to(root.resolve()) for root in roots):
        raise BadInput("The path is outside the provider's allowed.paths. Correct one of them.")
    return real


_PROVIDERS: Mapping[str, Callable[[str, str, Parameters], str]] = {
    f"{_PACKAGE}.FileConfigProvider": _from_file,
    f"{_PACKAGE}.DirectoryConfigProvider": _from_directory,
    f"{_PACKAGE}.EnvVarConfigProvider": _from_environment,
}
