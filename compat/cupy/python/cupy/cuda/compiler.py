"""The error of a kernel that does not compile."""

from anywarp import CompileError

from .. import _missing

CompileException = CompileError
__getattr__ = _missing.refusing(__name__)
