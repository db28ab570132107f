PYTHON ?= python3
SUITE ?= bookworm
GUEST_TESTS ?= tests/vm
KERNEL ?=
# Not from the environment, where other tools set ARCH.
ARCH :=
LOADER :=
VENV ?= .venv
BIN := $(VENV)/bin
COLLECTION := ansible/ansible_collections/tuneprof/linux
PREFIX ?= /opt/tuneprof

.PHONY: demo test test-vm test-package test-kubernetes mutate bench deb rpm image generate install uninstall

demo: $(VENV)/run-ready
	sh scripts/demo.sh $(BIN)/tuneprof

test: $(VENV)/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict tuneprof scripts
	$(BIN)/mypy --strict --ignore-missing-imports $(COLLECTION)/plugins
	$(BIN)/pytest -q $(TESTS)

test-vm: $(VENV)/dev-ready
	$(BIN)/pytest -q $(GUEST_TESTS) --suite=$(SUITE) --kernel=$(KERNEL) --arch=$(ARCH) --loader=$(LOADER) $(TESTS)

mutate: $(VENV)/mutate-ready
	$(BIN)/python -m tests.mutation $(MUTATE)

bench: $(VENV)/bench-ready
	$(BIN)/python -m tests.bench $(BENCH)

deb:
	sh scripts/deb.sh

rpm:
	sh scripts/rpm.sh

test-package: deb rpm $(VENV)/fleet-ready
	$(BIN)/pytest -q tests/package $(TESTS)

image: $(VENV)/run-ready
	sh scripts/image.sh $(BIN)/pip

test-kubernetes: $(VENV)/kubernetes-ready
	$(BIN)/mypy --strict tuneprof/kubernetes
	$(BIN)/pytest -q tests/cluster $(TESTS)

install:
	sh scripts/install.sh $(PREFIX)

uninstall:
	$(PREFIX)/bin/tuneprof uninstall
	rm -rf $(PREFIX)/lib/python*/site-packages/tuneprof* $(PREFIX)/bin/tuneprof /usr/local/bin/tuneprof

generate: $(VENV)/dev-ready
	$(BIN)/python -m scripts.generate

$(VENV)/run-ready: setup.cfg
	sh scripts/venv.sh $(PYTHON) $(VENV) .
	touch $@

$(VENV)/dev-ready: setup.cfg
	sh scripts/venv.sh $(PYTHON) $(VENV) '.[dev]'
	touch $@

$(VENV)/mutate-ready: $(VENV)/dev-ready
	sh scripts/venv.sh $(PYTHON) $(VENV) '.[dev,mutate]'
	touch $@

$(VENV)/bench-ready: $(VENV)/dev-ready
	sh scripts/venv.sh $(PYTHON) $(VENV) '.[dev,bench,kubernetes]'
	touch $@

$(VENV)/fleet-ready: $(VENV)/dev-ready
	sh scripts/venv.sh $(PYTHON) $(VENV) '.[dev,fleet-dev]'
	touch $@

$(VENV)/kubernetes-ready: $(VENV)/dev-ready
	sh scripts/venv.sh $(PYTHON) $(VENV) '.[dev,kubernetes]'
	touch $@
