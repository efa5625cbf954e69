class SetupError(Exception):
    """A store, machine or cluster cannot be used as given. The message gives the cause and the fix."""
