"""The `polyplab` command. It imports nothing heavy until a command runs, so that --help is instant."""
