"""The other side of `Rig.call`: `python -m benchmarks.harness.call MODULE:FUNCTION ARGUMENTS`."""

import json
import pkgutil
import sys

print(json.dumps(pkgutil.resolve_name(sys.argv[1])(**json.loads(sys.argv[2]))))
