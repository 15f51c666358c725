"""Running a file of user code outside a command."""

import sys

from lamaudit.usercode.loading import Runtime, split_spec


def load_object(spec):
    """The object called NAME in FILE.py. The file and the user's modules run anew for each call."""
    path, name = split_spec(spec)
    runtime = Runtime()
    found = runtime.run(path, path.read_bytes(), name)
    sys.path[:] = runtime.path  # It is called outside the runtime, and may import then.
    return found
