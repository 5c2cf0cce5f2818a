"""Errors advise in Python's terms. This words that advice as a command's flags."""

import re
import shlex
from collections.abc import Mapping

_VALUE = r"""True|\d+(?:\.\d+)?|"[^"]*"|'[^']*'|\[(?:'[\w-]+'(?:, )?)+\]"""
_ARGUMENT = re.compile(rf"(?<![^ ])(\w+)=({_VALUE})?(?: \(--[\w-]+\))?(?=[.,:;]?(?: |$))")
_FUNCTIONS = re.compile(r" to rl\.\w+(?:(?:,| or) rl\.\w+)*")


def as_flags(message: str, flags: Mapping[str, str]) -> str:
    """`flags` leads from an argument's name to its flag. Other names are left as they are."""

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in flags:
            return match[0]
        if value in (None, "True"):
            return flags[name]
        word = ",".join(re.findall(r"[\w-]+", value)) if value.startswith("[") else value.strip("'\"")
        return f"{flags[name]} {shlex.quote(word)}"

    worded = _ARGUMENT.sub(flag, message)
    return message if worded == message else _FUNCTIONS.sub("", worded)
