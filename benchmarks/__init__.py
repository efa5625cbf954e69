"""polyplab beside what a competent user would write. Run with `make bench`."""
