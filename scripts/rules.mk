# How to compile. The Makefile includes this once the packages are there.

# GLib then warns of calls that are newer than this, and not of those that it has since deprecated.
GLIB := -DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74 -DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_74
LANGUAGE := -std=c11 -D_GNU_SOURCE $(GLIB) -I. -Iinclude -I$(BUILD)/generated \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
# Contraction is off so that a result depends on the source alone, not on how a loop was unrolled.
# The next three flags change no result, and let more loops be vectorised.
COMPILE = $(CC) $(LANGUAGE) -Wall -Wextra -Werror -Wshadow -ffp-contract=off -fno-math-errno \
	-fno-trapping-math -fopenmp-simd -MMD -MP $(CPPFLAGS) $(CFLAGS) -c $< -o $@
# gRPC is named directly: asking pkg-config about it takes seconds.
LIBS := $(shell pkg-config --libs $(PACKAGES)) -lgrpc -lgpr -lmicrohttpd -lxxhash -lm
AVX2 := -mavx2 -mfma
AVX512 := $(AVX2) -mavx512f -mavx512vl -mavx512dq -mavx512bw

# The GPU's kernels are built where nvcc is on the PATH. Cards that are not named here compile them
# from PTX when a job starts.
NVCC ?= $(shell command -v nvcc)
CUDA_CARDS ?= -gencode=arch=compute_75,code=compute_75 $(foreach n,80 90,-gencode=arch=compute_$n,code=sm_$n)
ifneq ($(NVCC),)
CUDA_INCLUDE := $(shell $(NVCC) --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/.*INCLUDES="-I\([^"]*\)".*/\1/p' | head -1)
LANGUAGE += $(addprefix -isystem ,$(filter-out /usr/include,$(CUDA_INCLUDE)))
MOCK_CUDA := $(addprefix $(BUILD)/tests/mock/,libcuda.so.1 libcublasLt.so.12 libcublasLt.so.13)
endif

SOURCES := $(filter-out $(if $(NVCC),gpu/without_cuda.c,gpu/cuda/%),$(sort $(shell find $(LAYERS) -name '*.c')))
PROTOS := $(patsubst %.proto,$(BUILD)/generated/%.pb-c,$(shell find $(LAYERS) -name '*.proto'))
ONNX := $(BUILD)/generated/graph/onnx/onnx.pb-c
OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out %.simd.c launch/main.c,$(SOURCES))) \
	$(PROTOS:=.o) $(ONNX).o $(if $(NVCC),$(BUILD)/obj/gpu/cuda/image.o)
ifneq ($(findstring x86_64,$(shell $(CC) -dumpmachine)),)
OBJECTS += $(foreach isa,avx2 avx512, \
	$(patsubst %.simd.c,$(BUILD)/obj/%.$(isa).o,$(filter %.simd.c,$(SOURCES))))
endif
MOCK_SOURCES := $(if $(NVCC),$(wildcard tests/gpu/mock/*.c))
TEST_SOURCES := $(sort $(shell find tests -name '*.c' -not -path 'tests/gpu/mock/*'))
TESTS := $(patsubst %.c,$(BUILD)/%,$(filter $(or $(TEST_NAMES:%=\%/%_test.c),%_test.c),$(TEST_SOURCES)))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out %_test.c,$(TEST_SOURCES)))

.SECONDARY:
.DELETE_ON_ERROR:
.PHONY: tidy mock-cuda

program: $(BUILD)/sheaf
	@:

mock-cuda: $(MOCK_CUDA)
	@:

test-programs: $(BUILD)/sheaf $(BUILD)/examples/generate_clicks $(BUILD)/examples/swish_provider.so $(MOCK_CUDA) $(TESTS)
	@:

check: test-programs
	@scripts/duckdb.sh $(BUILD) || true
	@scripts/run-tests.sh $(BUILD) $(TESTS)

# The program of `make dist`. An RPATH, unlike a RUNPATH, also serves the libraries' own needs.
$(BUILD)/sheaf-relocatable: RPATH := -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/sheaf'

$(BUILD)/sheaf $(BUILD)/sheaf-relocatable: $(BUILD)/obj/launch/main.o $(BUILD)/libsheaf.a
	@echo "link    $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) $(RPATH) $^ $(LIBS) -o $@

$(BUILD)/examples/% : $(BUILD)/obj/examples/%.o
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/examples/%.so: examples/%.c include/sheaf/provider.h
	@mkdir -p $(@D)
	@$(CC) -std=c11 -Wall -Wextra -Werror -O2 -shared -fPIC -Iinclude $< -lm -o $@

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(TEST_SUPPORT) $(BUILD)/libsheaf.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) $^ -Wl,--as-needed $(LIBS) -lcmocka -o $@

# It changes when nvcc comes or goes, so that the library then gets its other objects.
$(BUILD)/nvcc-$(if $(NVCC),found,missing):
	@mkdir -p $(@D) && rm -f $(BUILD)/nvcc-* && touch $@

$(BUILD)/libsheaf.a: $(OBJECTS) $(BUILD)/nvcc-$(if $(NVCC),found,missing)
	@rm -f $@
	@$(AR) qcs $@ $(OBJECTS)

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: %.proto
	@mkdir -p $(BUILD)/generated
	@protoc-c --c_out=$(BUILD)/generated $<

$(ONNX).c $(ONNX).h &: $(ONNX_INCLUDE)/onnx.proto
	@mkdir -p $(@D)
	@protoc-c -I$(ONNX_INCLUDE) --c_out=$(@D) $<

$(PROTOS:=.o) $(ONNX).o: %.o: %.c
	@$(COMPILE)

$(BUILD)/obj/%.o: %.c | $(PROTOS:=.h) $(ONNX).h
	@echo "compile $<"
	@mkdir -p $(@D)
	@$(COMPILE)

$(BUILD)/obj/%.avx2.o: %.simd.c
	@mkdir -p $(@D)
	@$(COMPILE) $(AVX2)

$(BUILD)/obj/%.avx512.o: %.simd.c
	@echo "compile $<"
	@mkdir -p $(@D)
	@$(COMPILE) $(AVX512)

# As on the host, no product and sum are contracted into one rounding.
$(BUILD)/obj/gpu/cuda/kernels.fatbin: gpu/cuda/kernels.cu
	@echo "compile $<"
	@mkdir -p $(@D)
	@$(NVCC) --fatbin -std=c++20 -O3 --fmad=false -Werror all-warnings -I. $(CUDA_CARDS) -MMD -MP -MT $@ -MF $@.d $< -o $@

$(BUILD)/obj/gpu/cuda/image.o: gpu/cuda/image.S $(BUILD)/obj/gpu/cuda/kernels.fatbin
	@$(CC) -DIMAGE='"$(word 2,$^)"' -c $< -o $@

# The mock of CUDA. Its cuBLASLt finds its driver in the same folder.
$(BUILD)/obj/tests/gpu/mock/%.o: CPPFLAGS += -fPIC
LINK_MOCK = $(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F),-rpath,'$$ORIGIN' $^ \
	$(shell pkg-config --libs glib-2.0) -lm -o $@

$(BUILD)/tests/mock/libcuda.so.1: $(patsubst %,$(BUILD)/obj/tests/gpu/mock/%.o,memory streams launches)
	@mkdir -p $(@D)
	@$(LINK_MOCK)

$(BUILD)/tests/mock/libcublasLt.so.%: $(BUILD)/obj/tests/gpu/mock/blas.o $(BUILD)/tests/mock/libcuda.so.1
	@$(LINK_MOCK)

HEADERS := $(shell find $(LAYERS) tests -name '*.h')
tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(SOURCES) $(TEST_SOURCES) $(MOCK_SOURCES) $(wildcard examples/*.c))
	@:

# By default the analyzer follows a function's paths ten times as far, which would take half of CI's time.
ANALYZER := -Xclang -analyzer-config -Xclang max-nodes=20000

$(BUILD)/tidy/%.ok: %.c $(HEADERS) $(PROTOS:=.h) $(ONNX).h .clang-tidy
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(LANGUAGE) $(ANALYZER) $(if $(filter %.simd.c,$<),$(AVX512)) >$@.log 2>&1 || \
		{ cat $@.log; false; }
	@touch $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
