"""Rewrites AMD gfx1250 code objects built for the B0 stepping so that they run on A0.

    import hotswap_rewrite as hotswap

    result = hotswap.rewrite(data, preset="standard")   # result.data, result.report
    hotswap.check("site-packages")                      # "safe", "needs-rewrite", ...
    hotswap.verify(data, result.data)                   # raises unless it passes
    hotswap.triton.install()                            # rewrite kernels as Triton compiles them

Calls are thread-safe, and release the GIL.
"""

from . import _native
from . import report as report
from . import triton as triton
from ._api import check, rewrite, verify
from ._errors import (
    Error,
    InputError,
    InternalError,
    RewriteWarning,
    UnfixableError,
    UsageError,
    VerificationError,
)
from ._options import Options, VerifyOptions
from ._results import Result, Rewritten, Verdict, Verification

__version__: str = _native.VERSION

__all__ = [
    "Error",
    "InputError",
    "InternalError",
    "Options",
    "Result",
    "RewriteWarning",
    "Rewritten",
    "UnfixableError",
    "UsageError",
    "Verdict",
    "Verification",
    "VerificationError",
    "VerifyOptions",
    "check",
    "rewrite",
    "verify",
]
