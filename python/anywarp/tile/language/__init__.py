"""The words of the tile language: `import anywarp.tile.language as T`. They are spelled as TileLang's are."""

# ruff: noqa: F403
from ._absent import __getattr__ as __getattr__
from ._annotations import *
from ._atomics import *
from ._buffers import *
from ._copies import *
from ._debugging import *
from ._hints import *
from ._loops import *
from ._numbers import *
from ._products import *
from ._programs import *
from ._reductions import *
from ._threads import *
from ._warps import *
