"""The kinds of stage. Each is a function of its settings and inputs."""
