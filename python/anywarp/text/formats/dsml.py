"""DeepSeek-V3.2 and V4: DSML, a kind of XML in which each tag says whether its value is a string.

DeepSeek builds their prompts in code and publishes no template, so dsml.jinja is ours.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._files import read_text
from .base import NAME_ATTRIBUTE, CallSyntax, ChatFormat, Switch, Tags

_DSML = "\uff5cDSML\uff5c"
_BLOCKS = ("function_calls", "tool_calls", "toolcalls")  # each generation also writes the other's, and V4 the last
_VERSIONS = {"deepseek_v32": "3.2", "deepseek32": "3.2", "deepseek_v4": "4", "deepseek4": "4"}


def _format(name: str, block: str) -> ChatFormat:
    others = [other for other in _BLOCKS if other != block]
    return ChatFormat(
        name=name,
        sign=rf'<{_DSML}{block}>\s*<{_DSML}invoke name="probe">',
        calls=CallSyntax(
            trigger=f"<{_DSML}{block}>",
            head=f'\n<{_DSML}invoke name="NAME">\n',
            tail=f"</{_DSML}invoke>",
            head_pattern=rf"\s*<{_DSML}invoke {NAME_ATTRIBUTE}",
            separator="",
            closing=f"\n</{_DSML}{block}>",
            endings=tuple(f"</{_DSML}{tag}>" for tag in ("invoke", *others, block)),
            tokens=(_DSML,),
            tags=Tags(
                f'<{_DSML}parameter name="KEY">', f"</{_DSML}parameter>", "\n", ('" string="true', '" string="false')
            ),
            grouped=True,
            head_start=f"<{_DSML}invoke name=",
            other_triggers=tuple(f"<{_DSML}{other}>" for other in others),
        ),
        switches={"thinking": Switch()},
    )


DEEPSEEK_V32 = _format("deepseek-v3.2", "function_calls")
DEEPSEEK_V4 = _format("deepseek-v4", "tool_calls")


def dsml_template(config: Mapping[str, Any]) -> str | None:
    """`model_type` may also be a GGUF file's architecture."""
    if not (version := _VERSIONS.get(str(config.get("model_type")))):
        return None
    # The release of 0731 added an effort. Only its drafter tells it from the earlier one.
    version += "-0731" * (version == "4" and "dspark_block_size" in config)
    return f"{{% set version = '{version}' %}}" + read_text(Path(__file__).with_name("dsml.jinja"))
