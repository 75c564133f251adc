# Needs only make and Python 3.11 or newer. Choose another Python with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Packages are installed uncompiled, so without this each process would take 10 s more to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo navigator velocities docs test-docs test test-interop test-suites test-slow test-optimised test-lowest lint bench benchmark bench-quick bench-gpu

# A new folder each time, since a run is never overwritten.
RUN := runs/demo-$(shell date +%Y%m%d-%H%M%S)

demo: $(VENV)/.has-jaxwh
	mkdir -p runs
	$(BIN)/jaxwh render pretrained:navigator --set layouts=test --out $(RUN)-navigator.gif
	$(BIN)/jaxwh train WarehouseLidar-v0 --out $(RUN)
	$(BIN)/jaxwh eval $(RUN) --episodes 2000 --set layouts=test
	$(BIN)/jaxwh render $(RUN) --out $(RUN)/episode.gif

# What made pretrained:navigator.
navigator: $(VENV)/.has-jaxwh
	mkdir -p runs
	$(BIN)/jaxwh train WarehouseLidar-v0 --preset navigator --out runs/navigator-1
	$(BIN)/jaxwh train WarehouseLidar-v0 --init-from runs/navigator-1 --out runs/navigator-2 \
		--total-steps 125e6 --set ppo.learning_rate=8e-4 ppo.learning_rate_decay=1 ppo.initial_std=0.25 \
		ppo.entropy_coef=0.001 ppo.entropy_decay=0.7 ppo.gae_lambda=0.8 ppo.num_minibatches=8 \
		aids.penalties=collision=650,person_hit=250,close_pass=1.5,time=0.1

# What made the velocity estimator that the navigator and the protective stop use. They read the
# packaged copy in jaxwh/envs/warehouse/perception, and not this one.
velocities: $(VENV)/.has-jaxwh
	mkdir -p runs
	$(BIN)/python -m jaxwh.navigation.fit_velocities runs/velocities.npz

test: $(VENV)/.has-dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow" --ignore tests/interop --ignore tests/suites

# Against Stable-Baselines3, rejax and old Gym. It installs PyTorch.
test-interop: $(VENV)/.has-interop
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow" tests/interop

# Brax, MuJoCo Playground, Jumanji and Craftax, in an environment of their own.
test-suites: $(VENV)-suites/.has-suites
	$(VENV)-suites/bin/pytest -n 2 --dist loadfile tests/suites

# The others compile unoptimised, to save time. These run as a user's code does: what rounding or
# fusion could change, and what runs for longer than it compiles.
AS_COMPILED := test_learning.py test_golden.py release core/test_sparse.py core/test_numerics.py \
	envs/test_warehouse.py envs/test_map_grid.py envs/test_camera.py envs/test_order_shifts.py \
	envs/test_stop_property.py test_examples.py test_guide.py
test-optimised: $(VENV)/.has-dev
	XLA_FLAGS= $(BIN)/pytest -n 2 --dist loadfile $(addprefix tests/,$(AS_COMPILED))

# The costliest cases, which would take `make test` past five minutes on two cores, but for those
# that `make test-optimised` runs. They keep the order that conftest.py gives them.
test-slow: $(VENV)/.has-interop
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m slow \
		$(addprefix --ignore tests/,$(AS_COMPILED) suites)

# `make test` on the lowest versions that pyproject.toml allows, in an environment of its own.
test-lowest: | $(BIN)/uv
	$(PYTHON) -m venv $(VENV)-lowest
	$(BIN)/uv pip install --quiet --python $(VENV)-lowest --resolution lowest-direct --editable '.[export,video,window]'
	$(VENV)-lowest/bin/pip install --quiet --editable '.[dev]'
	$(VENV)-lowest/bin/pytest -n 2 --dist loadfile -m "not slow" --ignore tests/interop --ignore tests/suites

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual and the API reference as a site: open site/index.html. A broken link fails the build.
BUILD_SITE := NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
docs: $(VENV)/.has-docs
	$(BUILD_SITE)

# Builds the site and checks it. The checks need no JAX, and so none of conftest.py.
test-docs: $(VENV)/.has-dev
	$(BUILD_SITE)
	$(BIN)/pytest --noconftest tests/built_site.py

# The peers get an environment of their own, so that they change nothing in yours. For an
# accelerator, add its extra: `make bench BENCH_EXTRAS=benchmarks,cuda`.
BENCH_EXTRAS ?= benchmarks
bench benchmark:
	$(MAKE) VENV=$(VENV)-bench $(VENV)-bench/.has-$(BENCH_EXTRAS)
	$(VENV)-bench/bin/python benchmarks/suite.py --out docs

# With whatever $(PYTHON) has installed, and so with no network. It writes under runs/bench.
bench-quick:
	PYTHONPATH=. $(PYTHON) benchmarks/suite.py --quick

# Eight minutes on one GPU, with no network. It uses the environment of `make bench` if there is one,
# and otherwise whatever $(PYTHON) has installed.
bench-gpu:
	$(firstword $(wildcard $(VENV)-bench/bin/python) $(PYTHON)) benchmarks/accelerator.py --out docs

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

$(VENV)-suites/.has-suites: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --editable '.[test-suites]'
	touch $@

$(VENV)/.has-jaxwh: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.has-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(VENV) --editable '.[dev]'
	touch $@

# Compiling every module of every package takes longer than installing them, and few get imported.
$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	touch $@
