"""The user's own chat template, and default variables for the template."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._files import read_text
from ..errors import BadModelError, InvalidArgumentError
from ..options import json_object


@dataclass(frozen=True)
class TemplateOptions:
    text: str | None = None  # None: the model's own template
    variables: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, chat_template: object, default_chat_template_kwargs: object) -> "TemplateOptions":
        """As in vLLM, `chat_template` is a file, or else the template itself."""
        variables = {} if default_chat_template_kwargs is None else default_chat_template_kwargs
        return cls(
            None if chat_template is None else _read_template(chat_template),
            json_object("default_chat_template_kwargs", variables),
        )


def _has_tags(text: str) -> bool:
    return "{{" in text or "{%" in text


def _read_template(given: object) -> str:
    import jinja2

    from .template import check_syntax

    if not isinstance(given, str | os.PathLike):
        raise InvalidArgumentError(f"chat_template must be a file or a template's text, not {type(given).__name__}.")
    path = os.path.expanduser(given)
    if os.path.lexists(path):
        try:
            name, text = f"The chat template {path}", read_text(Path(path))
        except BadModelError as error:
            raise InvalidArgumentError(str(error)) from None
    elif isinstance(given, str) and _has_tags(given):
        name, text = "The given chat template", given
    else:
        raise InvalidArgumentError(
            f"There is no chat template file {path}. Correct the path, or leave it out: the model's own template is "
            "then used, also for tools."
        )
    if not _has_tags(text):
        raise InvalidArgumentError(f"{name} has no Jinja tags, so it would drop every message. Give another file.")
    try:
        check_syntax(text)
    except jinja2.TemplateSyntaxError as error:
        raise InvalidArgumentError(f"{name} is faulty at line {error.lineno}: {error.message}") from None
    return text
