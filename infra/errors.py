class SetupError(Exception):
    """A store, machine or cluster cannot be used as given. The message gives the cause and the fix."""


class StoreError(SetupError):
    """The whole store fails, as on a full disk, so no stage could finish."""
