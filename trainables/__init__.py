"""What is trained: generators, tasks, metrics and the loop that they share."""
