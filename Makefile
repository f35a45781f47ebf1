BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder

.PHONY: setup s3-server images embeddings docker-tools engines binary wheel lint test-tools test test-all test-install root test-engines chaos fuzz demo bench surface specimen screenshots pins

setup:
	@scripts/setup.sh

s3-server: setup
	@scripts/s3-server.sh

images: setup
	@scripts/images.sh

embeddings: setup
	@scripts/embeddings.sh

docker-tools: setup
	@scripts/docker-tools.sh

engines: setup
	@scripts/engines.sh
	@scripts/postgres.sh
	@scripts/llama.sh

binary: setup
	@scripts/binary.sh

# By way of the source archive, which proves that it is complete.
wheel: setup
	$(BIN)/uv build --quiet
	@ls dist/rvp_network-*

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-tools: s3-server images docker-tools
	@scripts/setup.sh --for-tests

# The linters run while the tools download.
test: setup
	@$(MAKE) --no-print-directory --jobs=2 --output-sync=target lint test-tools
	$(PYTEST) -m "not slow"

test-all: test-tools embeddings lint
	$(PYTEST)

test-install: setup
	$(BIN)/pytest -q tests/install

root:
	@[ "$$(id -u)" = 0 ] || { echo "These tests make network namespaces. Run them as root." >&2; exit 2; }

test-engines: root engines
	$(BIN)/pytest -q tests/engines

chaos: root setup
	$(BIN)/python -m tests.chaos $(MINUTES:%=--minutes %) $(SEED:%=--seed %)

fuzz: root setup
	$(BIN)/python -m tests.fuzz $(TARGETS) $(EACH_S:%=--seconds %) $(SEED:%=--seed %)

demo: setup
	@scripts/demo.sh

bench: images docker-tools engines
	benchmarks/run.sh

# Adds new public names to tests/surface, and writes docs/reference.md. It refuses a break, unless UNRELEASED=1.
surface: setup
	$(BIN)/python -m scripts.surface $(if $(UNRELEASED),--unreleased)

# Writes tests/formats/VERSION.tar.xz. Run it once for each release, and keep those of the earlier ones.
specimen: root setup
	$(BIN)/python -m tests.formats.make

# Every page of the console, in .screenshots/. Its readme.png is the one for docs/job-page.png.
screenshots: root
	@scripts/setup.sh --for-tests
	$(BIN)/python -m scripts.screenshots

# Writes both requirements.txt again after a change to pyproject.toml or tests/engines/requirements.in.
pins:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--group dev pyproject.toml --output-file requirements.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		tests/engines/requirements.in --output-file tests/engines/requirements.txt
