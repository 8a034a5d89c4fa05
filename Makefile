# Every target sets up what it needs. scripts/with-engine says which Docker engine is used.
PYTHON ?= python3
VENV := .venv
OWN_PATH := $(PATH)
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH):$(CURDIR)/.tools/bin
MATRICES := $(patsubst %,--matrix %,$(wildcard matrices/*.yaml))
RIG := scripts/with-engine --private pytest -m rig --timeout 3600

.PHONY: demo test lint unit render bench rig-gpu rig-gpu-ops rig-gpu-wheels test-newest-clients test-newest-engine test-pythons playwright clean

demo: $(VENV)/installed
	scripts/with-engine scripts/demo

test: lint .tools/installed
	scripts/with-engine --private pytest --numprocesses 2 --dist loadgroup --durations 15 $(PYTEST)
	scripts/on-python 3.8 tests/runtime

lint: $(VENV)/installed .tools/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-logo
	scripts/shellcheck-all

unit: $(VENV)/installed .tools/installed
	$(VENV)/bin/pytest -m 'not engine and not rig' $(PYTEST)

render: $(VENV)/installed
	$(VENV)/bin/imagegen render $(MATRICES)
	$(VENV)/bin/imagegen ci github
	$(VENV)/bin/python scripts/generate-reference

bench: $(VENV)/installed
	scripts/with-engine python bench/scale.py
	$(VENV)/bin/python bench/launcher.py
	$(VENV)/bin/python bench/output.py
	$(VENV)/bin/python bench/resolve.py
	scripts/with-engine --throwaway python bench/build.py
	scripts/with-engine --throwaway python bench/project.py
	scripts/with-engine --throwaway python bench/edit.py

# Too heavy for CI; docs/architecture.md lists what each one runs.
rig-%: $(VENV)/installed .tools/installed
	$(RIG) $(or $(RIG_$*),$(error there is no rig named $*))

RIG_ngc := tests/building/test_ngc_stand_in.py
RIG_day := tests/day
RIG_project := tests/projects
RIG_example := tests/examples tests/docs/test_quick_start.py
RIG_install := tests/installing
RIG_import := tests/starter/importer
RIG_packages := tests/building/test_private_git.py tests/lock tests/provision/test_stock_torch.py tests/provision/test_entries.py
RIG_wheels := tests/building/test_wheels.py tests/building/test_wheels_rig.py tests/provision/test_wheel_cache.py
RIG_recipes := tests/building/test_recipes_rig.py
RIG_slim := tests/provision/test_final_runtime.py
RIG_families := tests/families tests/provision/test_vendor_traits.py tests/provision/test_kept_torch.py
RIG_images := tests/images
RIG_frameworks := tests/jobs/test_frameworks.py
RIG_launchers := tests/jobs/test_launchers_rig.py
RIG_hangs := tests/jobs/test_hangs.py tests/runtime/test_hangs.py
RIG_slurm := tests/export/test_slurm_rig.py
RIG_kubernetes := tests/export/test_kubernetes_rig.py
RIG_ansible := tests/export/test_ansible_rig.py tests/export/test_playbook.py
RIG_podman := tests/engine/test_podman_rig.py
RIG_pipeline := tests/ci/test_shared_ops_rig.py
RIG_browser := tests/report
RIG_engine := tests/building/test_engine_rig.py tests/building/test_push.py tests/building/test_imports.py

# In the machine's own Python, with no engine. docs/architecture.md says what they need.
rig-gpu rig-gpu-ops rig-gpu-wheels: export PATH := $(OWN_PATH)
rig-gpu:
	$(PYTHON) -m pytest -m rig --noconftest $(PYTEST) tests/jobs/test_gpu.py
rig-gpu-ops:
	$(PYTHON) -m pytest -m rig --noconftest $(PYTEST) tests/opbuild/test_gpu.py
rig-gpu-wheels:
	$(PYTHON) -m pytest -m rig --noconftest $(PYTEST) tests/opbuild/test_extensions_gpu.py

rig-browser: playwright
playwright: $(VENV)/installed
	$(VENV)/bin/pip install --quiet playwright==1.66.1

test-newest-clients: $(VENV)/installed .tools/installed
	scripts/with-engine --private scripts/with-newest-clients pytest -m engine $(PYTEST)

test-newest-engine: $(VENV)/installed .tools/installed
	ENGINE_SUITE=unstable REGISTRY_PORT=5057 TEST_REGISTRY= scripts/with-engine --private pytest -m 'engine and not rig' $(PYTEST)

test-pythons: .tools/installed
	scripts/on-python 3.10 -m 'not engine and not rig'
	scripts/on-python newest -m 'not engine and not rig'

$(VENV)/installed: requirements-dev.txt pyproject.toml
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement requirements-dev.txt
	$(VENV)/bin/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

.tools/installed: scripts/install-tools
	scripts/install-tools
	touch $@

clean:
	rm -rf $(VENV) .tools .imagegen .*_cache .hypothesis
