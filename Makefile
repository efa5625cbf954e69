PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test test-papers test-cluster test-gpu lint bench bench-gpu

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { echo "polyplab needs Python 3.14. Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	test -f demo/study.yaml || $(BIN)/polyplab init demo/study.yaml --from demo
	$(BIN)/polyplab run demo/study.yaml --store demo/polyplab-store

# The small models gain little from a second thread, and the tests on Ray need the cores to themselves.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup -m 'not papers' --ignore tests/runs --ignore tests/cluster
	$(BIN)/pytest -m 'not papers' tests/runs

test-papers: install
	$(BIN)/pytest -m papers

# In a network of its own, which has nothing but loopback. See docs/clusters.md.
test-cluster: install .servers/bin/weed
	PATH="$(CURDIR)/.servers/bin:$$PATH" unshare --net $(if $(filter 0,$(shell id -u)),,--map-current-user --keep-caps) \
		sh -c 'ip link set lo up && exec $(BIN)/pytest tests/cluster'

.servers/bin/weed:
	micromamba create --yes --prefix $(CURDIR)/.servers --channel conda-forge --override-channels seaweedfs postgresql

test-gpu: install
	$(BIN)/pytest -m gpu

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# DATA names a folder of images/ and masks/. Without it, the benchmarks draw their own.
bench: install
	$(foreach each,spade stylegan psdm trials metrics compiling importing exporting copies commands study growth,\
		$(BIN)/python -m benchmarks.$(each) $(DATA) &&) true

# These need neither Ray nor MLflow, so BIN may name another environment. Their seconds add up to under ten minutes.
bench-gpu:
	failed=0; for each in spade:60 stylegan:110 psdm:160 trials:200 metrics:60; do \
		timeout $${each#*:} $(BIN)/python -u -m benchmarks.$${each%:*} $(DATA) || { echo "$$each did not finish"; failed=1; }; \
	done; exit $$failed
