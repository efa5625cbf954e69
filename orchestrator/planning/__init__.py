"""From a study to its plan. Planning imports and splits data, and starts no Ray."""
