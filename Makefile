PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-cluster test-gpu lint bench bench-gpu

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "polyplab needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	test -f demo/study.yaml || $(BIN)/polyplab init demo/study.yaml --from demo
	$(BIN)/polyplab run demo/study.yaml --store demo/polyplab-store

# The small models gain little from a second thread, and the tests on Ray need the cores to themselves.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --ignore tests/runs --ignore tests/cluster
	$(BIN)/pytest tests/runs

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
bench: bench-gpu
	$(foreach each,importing exporting copies commands study growth compiling,$(BIN)/python -m benchmarks.$(each) $(DATA) &&) true

# These need neither Ray nor MLflow, and take their sizes from the device.
bench-gpu: install
	$(foreach each,spade stylegan psdm trials metrics,$(BIN)/python -m benchmarks.$(each) $(DATA) &&) true
