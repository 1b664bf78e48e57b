PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo team test lint benchmark reference

demo: .venv/demo-installed data/flights.csv
	$(BIN)/fstore materialize --online --as-of 2013-12-31
	$(BIN)/python examples/flights/predict.py
	$(BIN)/fstore monitor flight_delays --by "strftime(timezone('America/New_York', departs_at), '%Y-%m')"
	$(BIN)/fstore report -o data/report.html
	@$(BIN)/python examples/flights/summary.py

team: .venv/dev-installed
	$(BIN)/python examples/team/run.py

test: .venv/dev-installed
	$(BIN)/pytest -q -rs --numprocesses 2 --dist loadfile

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/dev-installed
	$(BIN)/python -m benchmarks $(ONLY)

reference: .venv/dev-installed
	$(BIN)/python docs/generate.py

.venv/%-installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

data/flights.csv: | .venv/demo-installed
	$(BIN)/python examples/flights/unpack.py data
