class Watcher:
    """Hears how long work is going. This one keeps quiet; the terminal's draws bars."""

    def progress(self, label: str, done: float, total: float, detail: str = "") -> None:
        pass

    def note(self, text: str) -> None:
        pass
