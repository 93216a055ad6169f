"""Outside bytes in; timestamped chunks and events, in standard units, out."""


class UserError(Exception):
    """A mistake that the user can mend. The message is one line that names the cause and the cure."""
