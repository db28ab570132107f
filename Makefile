PYTHON ?= python3
SUITE ?= bookworm
KERNEL ?=
BIN := .venv/bin
COLLECTION := ansible/ansible_collections/tuneprof/linux
PREFIX ?= /opt/tuneprof

.PHONY: demo test test-vm test-package mutate bench deb generate install uninstall

demo: .venv/run-ready
	sh scripts/demo.sh $(BIN)/tuneprof

test: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict tuneprof scripts
	$(BIN)/mypy --strict --ignore-missing-imports $(COLLECTION)/plugins
	$(BIN)/pytest -q $(TESTS)

test-vm: .venv/dev-ready
	$(BIN)/pytest -q tests/vm --suite=$(SUITE) --kernel=$(KERNEL) $(TESTS)

mutate: .venv/mutate-ready
	$(BIN)/python -m tests.mutation $(MUTATE)

bench: .venv/dev-ready
	$(BIN)/python -m tests.bench

deb:
	sh scripts/deb.sh

test-package: deb .venv/fleet-ready
	$(BIN)/pytest -q tests/package $(TESTS)

install:
	sh scripts/install.sh $(PREFIX)

uninstall:
	$(PREFIX)/bin/tuneprof uninstall
	rm -rf $(PREFIX)/lib/python*/site-packages/tuneprof* $(PREFIX)/bin/tuneprof /usr/local/bin/tuneprof

generate: .venv/dev-ready
	$(BIN)/python -m scripts.generate

.venv/run-ready: setup.cfg
	sh scripts/venv.sh $(PYTHON) .
	touch $@

.venv/dev-ready: setup.cfg
	sh scripts/venv.sh $(PYTHON) '.[dev]'
	touch $@

.venv/mutate-ready: .venv/dev-ready
	sh scripts/venv.sh $(PYTHON) '.[dev,mutate]'
	touch $@

.venv/fleet-ready: .venv/dev-ready
	sh scripts/venv.sh $(PYTHON) '.[dev,fleet-dev]'
	touch $@
