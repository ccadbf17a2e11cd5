PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark wheel jar install

demo: .venv/base .venv/kernels
	$(BIN)/kgplugin demo

test: .venv/dev .venv/kernels
	@command -v java >/dev/null || echo "No JDK was found. The Neo4j tests need Java 17 or 21." >&2
	@command -v mvn >/dev/null || echo "Maven was not found. The Neo4j tests need it once." >&2
	@if command -v mvn >/dev/null; then $(MAKE) --silent jar; fi
	@$(BIN)/python -m compileall -q kgplugin connectors  # the tests start hundreds of processes
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/dev .venv/kernels
	KEEP=$(KEEP) $(BIN)/python benchmarks/run.py $(ONLY)

wheel: .venv/dev
	$(BIN)/uv build --wheel

jar: cypher/target/kgplugin.jar

install: .venv/dev

cypher/target/kgplugin.jar: cypher/pom.xml $(wildcard cypher/src/main/java/kgplugin/*.java)
	mvn --batch-mode --quiet --file cypher/pom.xml package
	@touch $@

# uv installs torch several times as fast as pip, but only pip reads pip.conf.
install_into_venv = $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable $(1) \
	|| $(BIN)/python -m pip install --editable $(1)

.venv/base: pyproject.toml | $(BIN)/uv
	$(call install_into_venv,.)
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/uv
	$(call install_into_venv,".[dev]")
	@touch $@ .venv/base

# Numba's cache does not notice a change to a kernel that is called from another file.
.venv/kernels: $(shell grep -rl --include='*.py' @compiled kgplugin) | $(BIN)/uv
	@find kgplugin -name '*.nb[ic]' -delete
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
