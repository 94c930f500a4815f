"""NumPy's exceptions and warnings, which moved in NumPy 1.25."""

import numpy

_home = getattr(numpy, "exceptions", numpy)

AxisError = _home.AxisError
ComplexWarning = _home.ComplexWarning
ModuleDeprecationWarning = _home.ModuleDeprecationWarning
RankWarning = getattr(_home, "RankWarning", None) or vars(numpy)["RankWarning"]
TooHardError = _home.TooHardError
VisibleDeprecationWarning = _home.VisibleDeprecationWarning
