"""MiniMax-M2: one <minimax:tool_call> around an <invoke> for each call, with a <parameter> for each argument."""

from .base import NAME_ATTRIBUTE, CallSyntax, ChatFormat, Tags

_BEGIN, _END = "<minimax:tool_call>", "</minimax:tool_call>"

MINIMAX = ChatFormat(
    name="minimax-m2",
    sign=rf'{_BEGIN}\s*<invoke name="probe">',
    calls=CallSyntax(
        trigger=_BEGIN,
        head='\n<invoke name="NAME">\n',
        tail="</invoke>",
        head_pattern=rf"\s*<invoke {NAME_ATTRIBUTE}",
        separator="",
        closing=f"\n{_END}",
        endings=("</invoke>", _END),
        tokens=(_BEGIN, _END),
        tags=Tags('<parameter name="KEY">', "</parameter>", "\n"),
        grouped=True,
        head_start="<invoke name=",
    ),
    ends=("[e~[",),
)
