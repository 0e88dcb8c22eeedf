"""Configuration for LLVM's lit. `cargo xtask lit` passes the parameters."""

import os

import lit.formats
from lit.TestingConfig import SubstituteCaptures

# lit runs this file with these two defined.
config = globals()["config"]
parameters = globals()["lit_config"].params

config.name = "hotswap-rewrite"
config.test_format = lit.formats.ShTest()
config.suffixes = [".s"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = parameters["scratch"]
config.environment["PATH"] = os.pathsep.join(
    [parameters["rewriter"], parameters["llvm"], config.environment["PATH"]]
)

config.substitutions += [
    ("%build", "clang -target amdgcn-amd-amdhsa -mcpu=gfx1250 -nostdlib -I %S %s -o %t.co"),
    # Rewrites and verifies, then rewrites the result, which must change nothing.
    (
        r"%rewrite\(([^)]*)\)",
        SubstituteCaptures(
            r"hotswap-rewrite %t.co -o %t.a0 \g<1> 2> %t.log"
            r" && %{verify} %t.co %t.a0 \g<1>"
            r" && hotswap-rewrite %t.a0 -o %t.again \g<1> && cmp %t.a0 %t.again"
        ),
    ),
    ("%{verify}", "sh " + os.path.join(config.test_source_root, "verify.sh")),
    # Must fail with no output; the messages go to %t.log.
    (
        r"%refuse\(([^)]*)\)",
        SubstituteCaptures(
            r"rm -f %t.a0 && not hotswap-rewrite %t.co -o %t.a0 \g<1> 2> %t.log"
            r" && not test -e %t.a0"
        ),
    ),
    ("%listing", "llvm-objdump -d --mattr=+real-true16 %t.a0 | sed -e 's, *// [^<]*, ,'"),
    ("%changed_bytes", "not cmp -l %t.co %t.a0 2>&1 | count"),
]
