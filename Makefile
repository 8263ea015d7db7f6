PYTHON ?= python3
QUESTION ?= Read the file LICENSE and tell me which licence it is.

.PHONY: run test version-test model-test cluster-test bench docs

# The embedded model and its libraries are installed only when no other model is named.
ifeq ($(BOS_MODEL),)
run: .venv/installed-local
	.venv/bin/boscli -c local ask "$$QUESTION" < /dev/null
else
run: .venv/installed
	.venv/bin/boscli -c default ask "$$QUESTION" < /dev/null
endif
export QUESTION

test: ARGS ?= -e tests,lint
test: .tools/installed
	.tools/bin/tox run-parallel --parallel-no-spinner $(ARGS)

# An environment that tox skipped, for want of its Python, leaves a folder that tox then refuses.
version-test: .tools/installed
	@for each in .tox/py3*; do test -e $$each/bin/python || rm -rf $$each; done
	.tools/bin/tox run-parallel --parallel-no-spinner -e py313,py311-lowest $(ARGS)

model-test: .tools/installed
	.tools/bin/tox -e model

cluster-test: .tools/installed
	.tools/bin/tox -e cluster

bench: .tools/installed
	.tools/bin/python tests/benchmarks/run.py $(ARGS)

docs: .venv/installed
	.venv/bin/python docs/generate.py docs

.venv/installed .venv/installed-local: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".$(if $(findstring local,$@),[local])"
	touch $@

.tools/installed:
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet tox tox-uv uv "psycopg[binary]"
	touch $@
