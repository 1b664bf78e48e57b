"""`${VAR}` in a source's settings, and keeping secrets out of all that is stored or shown."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from fstore.api.errors import Error

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_SECRET_NAME = r"[\w.-]*(?:password|passwd|pwd|secret|token|credential|signature|[_.-]key)[\w.-]*|sig"
_SECRET_VARIABLE = re.compile(r"(?i)(PASSWORD|SECRET|TOKEN|_KEY)$")
_IN_URLS = (
    re.compile(r"://[^/:@\s]*:(?P<secret>[^?]+?|.+?)@(?=[^@]*(?:\?|$))"),  # a password may itself hold an @
    re.compile(rf"[?&;](?:{_SECRET_NAME})=(?P<secret>[^&;]+)", re.IGNORECASE),
)
_IN_CONNECTION_STRINGS = re.compile(r"(?i)(?:^|[\s;])(?:password|pwd|accountkey)=(?P<secret>'[^']*'|[^\s;]+)")


def with_variables(setting: Any, prefix: str) -> tuple[Any, dict[str, str]]:
    """Return a setting with a `${VAR}` in the place of each secret that is written out, and those variables' values."""
    secrets: dict[str, str] = {}

    def hide(secret: str) -> str:
        if _VARIABLE.fullmatch(secret):
            return secret
        name = re.sub(r"\W|^(?=\d)", "_", prefix.upper(), flags=re.ASCII) + "_SECRET"
        name += f"_{len(secrets) + 1}" if secrets else ""
        secrets[name] = secret
        return f"${{{name}}}"

    return _each_text(setting, lambda text, name: _each_secret(text, name, hide)), secrets


def shown(url: object) -> str:
    """Return a path or URL that is fit to print."""
    return _each_secret(str(url), "", lambda secret: "***")


def expanded(setting: Any, secrets: Mapping[str, str]) -> Any:
    """Fill in each `${VAR}`, from `secrets` or else the environment."""

    def value_of(variable: re.Match[str]) -> str:
        if variable[1] in secrets:
            return str(expanded(secrets[variable[1]], {}))
        if not os.environ.get(variable[1]):
            raise Error(f"the environment variable {variable[1]} is not set. Set it, and try again.")
        return os.environ[variable[1]]

    return _each_text(setting, lambda text, name: _VARIABLE.sub(value_of, text))


def scrubbed(message: str, settings: Any) -> str:
    """Take the secrets of some expanded settings out of a message, as a library may quote them, or parts of them."""
    secrets = set(with_variables(settings, "")[1].values())
    text = str(settings)  # a variable's name may be all that marks its value as a secret
    secrets |= {value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name) and value in text} - {""}
    secrets |= {unquote(secret) for secret in secrets}
    secrets |= {piece for secret in secrets for piece in re.split(r"[@/:?#&%'\s]", secret) if len(piece) > 3}
    for secret in sorted(secrets, key=len, reverse=True):
        message = message.replace(secret, "***")
    return message


@contextmanager
def library_errors(action: str, settings: Any) -> Iterator[None]:
    """Turn whatever a remote system or its library raises into one line with no secret in it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, Error) and str(error).startswith(f"cannot {action}: "):
            raise
        cause = " ".join(scrubbed(str(error), settings).split()).rstrip(".") or type(error).__name__
        if isinstance(error, PermissionError):
            cause = f"permission is denied ({cause}). Check the credentials, and what they may read or write"
        elif isinstance(error, FileNotFoundError):
            cause = f"it was not found ({cause})"
        raise Error(f"cannot {action}: {cause}{'' if cause.endswith('?') else '.'}") from None


def _each_text(setting: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    if isinstance(setting, Mapping):
        return {key: _each_text(value, change, key) for key, value in setting.items()}
    if isinstance(setting, list):
        return [_each_text(value, change, name) for value in setting]
    return change(setting, name) if isinstance(setting, str) else setting


def _each_secret(text: str, name: str, change: Callable[[str], str]) -> str:
    if text and re.fullmatch(_SECRET_NAME, name, re.IGNORECASE):
        return change(text)
    for pattern in _IN_URLS if "://" in text else (_IN_CONNECTION_STRINGS,):
        for match in reversed(list(pattern.finditer(text))):
            text = text[: match.start("secret")] + change(match["secret"]) + text[match.end("secret") :]
    return text
