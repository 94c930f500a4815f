"""The chat formats, one file for each. docs/chat-formats.md says how to add one."""

from .base import CallSyntax, ChatFormat, Tags
from .deepseek import DEEPSEEK_V3, DEEPSEEK_V31
from .dsml import DEEPSEEK_V4, DEEPSEEK_V32, dsml_template
from .gemma import GEMMA_4
from .glm import GLM_45, GLM_47
from .glm4 import GLM_4
from .harmony import HARMONY
from .hermes import HERMES
from .kimi import KIMI, KIMI_WITH_IDS
from .llama import LLAMA
from .minimax import MINIMAX
from .mistral import MISTRAL, MISTRAL_LIST
from .phi import PHI_4_MINI
from .qwen_xml import QWEN_XML

__all__ = ["FALLBACK", "FORMATS", "MARKERS", "THINKING_MARKS", "CallSyntax", "ChatFormat", "Tags", "dsml_template"]

# A template has the first format whose sign it shows.
FORMATS = (
    QWEN_XML,
    GLM_45,
    GLM_47,
    HERMES,
    DEEPSEEK_V3,
    DEEPSEEK_V31,
    KIMI,
    KIMI_WITH_IDS,
    LLAMA,
    MISTRAL_LIST,
    MISTRAL,
    GLM_4,
    MINIMAX,
    DEEPSEEK_V32,
    DEEPSEEK_V4,
    GEMMA_4,
    HARMONY,
    PHI_4_MINI,
)
FALLBACK = HERMES  # what a model is taught when its template knows no tools

THINKING_MARKS = tuple(dict.fromkeys(form.marks for form in FORMATS))
# Control tokens, even where a vocabulary does not mark them special.
MARKERS = tuple(dict.fromkeys(marker for form in FORMATS for marker in (*form.markers, *form.ends)))
