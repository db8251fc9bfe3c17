# make python: the Python package, in $(BUILD)/python for PYTHONPATH, from this build's library.
# pip builds the same with python/CMakeLists.txt.

PYTHON ?= python3
PYTHON_PATH := $(BUILD)/python
# The extension's suffix and its include folders, or nothing if a package is missing. This imports
# none of them, because every run of make asks.
PYTHON_FACTS := $(shell $(PYTHON) scripts/python_facts.py 2>/dev/null)
PYTHON_OBSTACLE := $(strip $(if $(SANITIZE),Python cannot load a library built with a sanitizer, \
    $(if $(PYTHON_FACTS),,$(PYTHON) is not 3.10 or later with its headers$(comma) numpy and nanobind)))
PYTHON_SUFFIX := $(word 1,$(PYTHON_FACTS))
NANOBIND := $(word 2,$(PYTHON_FACTS))
PYTHON_INCLUDES := -Isrc $(addprefix -isystem ,$(wordlist 3,9,$(PYTHON_FACTS)))

PYTHON_OBJECT_DIR := $(BUILD)/python-objects/$(basename $(PYTHON_SUFFIX:.%=%))
PYTHON_SOURCES := $(wildcard python/native/*.cc)
PYTHON_OBJECTS := $(PYTHON_SOURCES:python/native/%.cc=$(PYTHON_OBJECT_DIR)/%.o) $(PYTHON_OBJECT_DIR)/nanobind.o
PYTHON_EXTENSION := $(PYTHON_PATH)/devsym/_native$(PYTHON_SUFFIX)
PYTHON_PACKAGE := $(if $(PYTHON_OBSTACLE),,$(PYTHON_EXTENSION) \
    $(patsubst python/%,$(PYTHON_PATH)/%,$(wildcard python/devsym/*.py python/devsym/*.pyi python/devsym/py.typed)))
COMPILE_EXTENSION = $(CXX) -std=c++17 -fPIC -fvisibility=hidden -fno-strict-aliasing -DNDEBUG $(INCLUDES) \
    $(PYTHON_INCLUDES) $(CPPFLAGS) $(filter-out -g,$(CXXFLAGS)) -MMD -MP

# $(call with_package,COMMAND) runs a command that imports the package, or says why it does not.
with_package = $(if $(PYTHON_OBSTACLE),echo "SKIPPED: the Python package$(comma) because $(PYTHON_OBSTACLE)", \
    PYTHONPATH=$(abspath $(PYTHON_PATH))$${PYTHONPATH:+:$$PYTHONPATH} $1)

.PHONY: python
python: $(PYTHON_PACKAGE)
	@$(if $(PYTHON_OBSTACLE),echo "make python: $(PYTHON_OBSTACLE)"; exit 1)

$(PYTHON_OBJECT_DIR)/%.o: python/native/%.cc
	$(call announce,CXX)
	$(Q)$(COMPILE_EXTENSION) $(WARNINGS) -c $< -o $@

$(PYTHON_OBJECT_DIR)/nanobind.o: $(NANOBIND)/src/nb_combined.cpp
	$(call announce,CXX)
	$(Q)$(COMPILE_EXTENSION) -c $< -o $@

$(PYTHON_EXTENSION): $(PYTHON_OBJECTS) $(STATIC_LIBRARY)
	$(call announce,LINK)
	$(Q)$(CXX) -shared $(LDFLAGS) -Wl,--exclude-libs,ALL $^ $(SYSTEM_LIBS) -o $@

$(PYTHON_PATH)/devsym/%: python/devsym/%
	$(Q)mkdir -p $(@D) && cp $< $@

# $(call with_modules,MODULES,COMMAND) is the same for a command that needs these modules too.
with_modules = if $(PYTHON) -c 'import importlib.util as u; exit(not all(map(u.find_spec, "$1".split())))'; \
    then $(call with_package,$2); else echo "SKIPPED: $(PYTHON) lacks one of: $1"; fi

# $(call python_sample,NAME,MODULES) gives the rules of samples/NAME/main.py.
define python_sample
CUSTOM_SAMPLES += $1
.PHONY: sample-$1-host sample-$1-cuda run-$1-host run-$1-cuda
sample-$1-host:
sample-$1-cuda: $$(PYTHON_PACKAGE)
run-$1-host:
	@echo "SKIPPED: this sample's kernel needs a GPU"
run-$1-cuda: $$(PYTHON_PACKAGE)
	@$$(call with_modules,$2,$$(PYTHON) -B samples/$1/main.py)
endef

# ---- Checks ----

.PHONY: check-python lint-package
check: check-python
check-python: | library-deps
	@PYTHON=$(PYTHON) NVCC="$(NVCC)" VERSION=$(VERSION) tests/python/installs.sh

# The package is checked as a whole, and its C++ with the headers of Python.
lint: $(if $(filter command line,$(origin FILES)),,lint-package)
lint-package:
	$(Q)clang-format --dry-run -Werror python/native/*
	$(Q)ruff check -q python && ruff format -q --check python
	$(Q)mypy --strict --no-error-summary python/devsym
	$(Q)out=$$(clang-tidy --quiet --header-filter=python/native/ $(PYTHON_SOURCES) -- -std=c++17 $(INCLUDES) \
	    $(PYTHON_INCLUDES) -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES) 2>&1) || { echo "$$out"; exit 1; }
