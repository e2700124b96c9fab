PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo quick test cluster lint bench shapes scale coverage clean
.PRECIOUS: $(VENV)/.extra-%

demo: $(VENV)/.installed
	$(BIN)/rankgauge demo

quick: $(VENV)/.extra-test
	$(BIN)/pytest --numprocesses 2 -m 'not (spark or gpu or slow)'

test: $(VENV)/.extra-test
	$(BIN)/pytest --numprocesses 2

# Spark's tests again, with executors in processes of their own.
cluster: $(VENV)/.extra-test
	SPARK_HOME=$$($(BIN)/python -c 'import pyspark; print(pyspark.__path__[0])') \
	SPARK_SCALA_VERSION=2.13 SPARK_MASTER='local-cluster[2,1,1024]' \
	$(BIN)/pytest -m spark

lint: $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench CASES="zipf auc"` runs the cases whose names hold one of these words.
bench: $(VENV)/.extra-bench
	$(BIN)/python -m benchmarks $(CASES)

shapes: $(VENV)/.extra-bench
	$(BIN)/python -m benchmarks.shapes $(CASES)

scale: $(VENV)/.extra-bench
	$(BIN)/python -m benchmarks.scale $(CASES)

coverage: $(VENV)/.installed
	$(BIN)/python -m benchmarks.coverage

clean:
	rm -rf $(VENV) dist

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.extra-%: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
