# `make` builds build/sheaf; README.md lists the other targets.
BUILD ?= build
CFLAGS ?= -O3 -g
PREFIX ?= /usr/local
ONNX_INCLUDE ?= /usr/include/onnx
MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif

LAYERS := base graph optim rpc data ps worker gpu serve launch
PACKAGES := glib-2.0 libzmq openblas jansson yaml-0.1 libprotobuf-c libcrypto libssl zlib libzstd
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# Packages are installed first, and a second make then builds, so that it sees their flags.
.PHONY: all install deb dist duckdb demo test sanitized-programs sanitize soak clusters gpu-test interop lint format bench clean packages program test-programs check
all: packages
	@$(MAKE) program

packages:
	@scripts/install-packages.sh build
	@scripts/check-libraries.sh $(ONNX_INCLUDE)

# The library for Parquet and JSON lines. Where it cannot be had, `install` and the tests go on
# without it, but a package is not made.
duckdb:
	@scripts/duckdb.sh $(BUILD)

install: all
	@scripts/duckdb.sh $(BUILD) || true
	@$(MAKE) -s $(BUILD)/examples/generate_clicks
	@packaging/install.sh $(BUILD) "$(DESTDIR)$(PREFIX)"

deb: all
	@scripts/install-packages.sh deb
	@$(MAKE) -s duckdb $(BUILD)/examples/generate_clicks
	@packaging/deb.sh $(BUILD)

dist: all
	@$(MAKE) -s duckdb $(BUILD)/examples/generate_clicks $(BUILD)/sheaf-relocatable
	@packaging/dist.sh $(BUILD)

demo: all
	@$(MAKE) -s $(BUILD)/examples/generate_clicks
	@examples/demo.sh $(BUILD)

test: packages
	@scripts/install-packages.sh test
	@$(MAKE) check

sanitized-programs: packages
	@scripts/install-packages.sh test
	@$(MAKE) test-programs BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE)'

sanitize: sanitized-programs
	@$(MAKE) check BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE)'

# The random tests at many times their size, and those that need 16 GB of memory.
soak: packages
	@scripts/install-packages.sh test
	@SHEAF_TEST_SOAK=1 SHEAF_TEST_TIMEOUT=3000 $(MAKE) check TEST_NAMES='recovery replication exchange checkpoint random_graphs serve waves elementary'
	@SHEAF_TEST_SOAK=1 SHEAF_TEST_TIMEOUT=3000 SHEAF_TEST_ONLY='*damaged*' $(MAKE) check \
		TEST_NAMES='simulation frame checkpoint readers requests' BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE)'
	@$(MAKE) -s $(BUILD)/tests/simulation/simulation_test
	@tests/simulation/soak.sh $(BUILD)
	@tests/simulation/undo-fixes.sh $(BUILD)

clusters: all
	@$(MAKE) -s $(BUILD)/examples/generate_clicks
	@scripts/install-packages.sh clusters
	@tests/clusters/run.sh $(BUILD) $(CLUSTERS_ARGS)

# On this host's card.
gpu-test: all
	@python3 gpu/check.py $(BUILD)/sheaf $(SHEAF_TEST_DATA:%=--data %)

interop: all
	@$(MAKE) -s duckdb mock-cuda $(BUILD)/examples/generate_clicks $(BUILD)/examples/swish_provider.so
	@bin=$$(scripts/python-env.sh torch) && \
		SHEAF_BUILD=$(BUILD) "$$bin/python" -m unittest discover -s tests/interop $(INTEROP_ARGS)

lint: packages
	@scripts/install-packages.sh test
	@scripts/install-packages.sh lint
	@$(MAKE) tidy
	@scripts/lint.sh

format:
	git ls-files -co --exclude-standard '*.c' '*.h' '*.cu' | xargs clang-format -i

bench: all
	@$(MAKE) duckdb
	@bench/run.sh $(BUILD) $(BENCH_ARGS)

clean:
	rm -rf $(BUILD)

ifneq ($(MAKELEVEL),0)
include scripts/rules.mk
endif
