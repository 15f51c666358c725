"""Running a file of user code outside a command."""

from lamaudit.usercode.user_code import UserCode


def load_object(spec):
    """The object called NAME in FILE.py."""
    return UserCode.of(spec).load(seed=False)
