# Builds, tests and installs weft. `make help` lists the targets and settings.

BACKEND ?= cpu
PREFIX ?= /usr/local
LIBDIR ?= lib
CXXFLAGS ?= -O3
CUDA_HOME ?= /usr/local/cuda
NVCC ?= $(or $(shell command -v nvcc),$(CUDA_HOME)/bin/nvcc)
FUZZ_CXX ?= clang++
FUZZ_SECONDS ?= 180
UTTERANCES ?= 60
# Those that this nvcc knows: sm_100 and sm_120 came with CUDA 12.8.
CUDA_ARCH ?= $(filter $(subst sm_,,$(shell $(NVCC) --list-gpu-code 2>/dev/null)),75 80 90 100 120)
MACHINE ?= $(shell uname -m)
BUILD ?= build/$(BACKEND)$(if $(SANITIZE),-sanitize)

ifeq ($(filter $(BACKEND),cpu cuda),)
  $(error BACKEND is '$(BACKEND)'; it must be cpu or cuda)
endif
ifeq ($(MAKELEVEL)$(filter -j%,$(MAKEFLAGS)),0)
  MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:

# All else waits for these, which puts `make deps demo` and `make clean all` in order.
first_goals := $(filter deps clean,$(MAKECMDGOALS))

# ---- Sources

find_sources = $(sort $(shell find $(1) -name '*.cpp' -o -name '*.cu'))
sources := $(filter-out src/backend/cpu/% src/api/libweft/%,$(call find_sources,src tools/common))
test_sources := $(filter-out tests/backend/cpu/% tests/cuda/% tests/double/% tests/fuzz/program/%,$(call find_sources,tests))
instruction_sets := portable $(if $(filter x86_64,$(MACHINE)),avx2 avx512)
ifeq ($(BACKEND),cpu)
  sources += $(wildcard src/backend/cpu/*.cpp)
  test_sources += $(wildcard tests/backend/cpu/*.cpp)
else
  sources += $(call find_sources,cuda)
  test_sources += $(wildcard tests/cuda/*.cpp)
endif

# Gradients are checked by a second test program, in which all that depends on `Real` is built with doubles.
double_sources := src/dist/devices.cpp $(filter-out src/backend/cpu/skipgram%,$(wildcard tests/double/*.cpp \
  $(patsubst %,src/%/*.cpp,backend/cpu nn analog train models/seq2seq models/seq2seq/* models/cslm)))

# A unity build: each of these folders is compiled as one file, which is several times as fast, so private names
# must differ within it. What calls a library that some tools do without stays apart. `make BUNDLES=` turns this off.
BUNDLES ?= $(addprefix src/,base io text nn analog decode models/seq2seq/lstm models/seq2seq/transformer api/libweft) \
  $(addprefix tests/,api io backend backend/cpu fuzz support text tools analog models tasks) \
  $(wildcard src/models/* src/tasks/*) $(MORE_BUNDLES)
with_subfolders = $(1) $(addsuffix /*,$(filter tests/models tests/tasks,$(1)))
unbundled := src/text/piece%.cpp src/analog/crossbar.cpp src/tasks/vectors/transform.cpp \
  $(addprefix src/models/pretrained/,scorer.cpp weights.cpp)
files_in_bundles = $(filter-out $(unbundled),$(sort $(wildcard $(addsuffix /*.cpp,$(call with_subfolders,$(1))))))
units_of = $(foreach folder,$(BUNDLES),$(if $(filter $(call files_in_bundles,$(folder)),$(1)),build/bundles/$(folder).cpp)) \
  $(filter-out $(call files_in_bundles,$(BUNDLES)),$(1))
objects_of = $(patsubst %,$(BUILD)/$(or $(2),obj)/%.o,$(call units_of,$(1)))

# ---- Products

library := $(BUILD)/libweft.a
# The number changes only if a program that was linked before would break.
soname := libweft.so.1
shared_library := $(BUILD)/$(soname)
tools := $(patsubst tools/%.cpp,$(BUILD)/bin/%,$(wildcard tools/*.cpp))
tests := $(BUILD)/weft-tests
double_tests := $(if $(SANITIZE)$(filter cuda,$(BACKEND)),,$(BUILD)/weft-double-tests)
table_objects := $(instruction_sets:%=$(BUILD)/obj/kernels/%.o)
packed_objects := $(instruction_sets:%=$(BUILD)/obj/kernels/packed_%.o)
# The classifier runs on the host in both builds.
classifier_objects := $(instruction_sets:%=$(BUILD)/obj/kernels/classifier_%.o)
kernel_objects := $(if $(filter cpu,$(BACKEND)),$(table_objects) $(packed_objects)) $(classifier_objects)
double_kernel_objects := $(instruction_sets:%=$(BUILD)/double/kernels/%.o)

.PHONY: all
all: $(tools) $(shared_library)

# ---- Flags

# g++ 12 and 13 raise the first three warnings that are turned off falsely, inside std::string, std::vector and fmt.
# The fourth takes the files of a bundle for headers.
warnings := -Wall -Wextra -Wshadow -Wno-restrict -Wno-stringop-overflow -Wno-array-bounds \
  -Wno-subobject-linkage -Wno-unknown-warning-option $(if $(WERROR),-Werror)
sanitizers := $(if $(SANITIZE),-O1 -g1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
ifeq ($(SANITIZE),fuzz)
  # The assertions of libstdc++ guard the arrays of a mapped file, of which ASan knows nothing.
  sanitizers += -fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS
  # clang mangles one name of fmt 9 differently from the g++ that built the library.
  sanitizers += -DFMT_HEADER_ONLY
endif
# The same objects make the tools and the shared library, which exports only what its header marks.
shareable := -fPIC -fvisibility=hidden
compile := $(CXX) -std=c++20 -I. -Isrc -Itools -pthread $(shareable) $(warnings) $(CPPFLAGS) $(CXXFLAGS) \
  $(if $(filter readers,$(SANITIZE)),,$(sanitizers))
link := $(CXX) -pthread $(sanitizers) -Wl,--as-needed $(LDFLAGS)
libraries := -lopenblas -lsentencepiece_train -lsentencepiece -lsimdjson -larchive -lmagic -licui18n -licuuc \
  -lfmt -lzstd -ldeflate -lz $(LDLIBS)

flags_avx2 := -mavx2 -mfma
# Every CPU with AVX-512 has PREFETCHW. On the others, skip-gram's prefetch_for_write asks at run time.
flags_avx512 := -mavx512f -mavx512vl -mavx512dq -mavx512bw -mfma -mprfchw

# Tests and command lines need no speed, and compile far sooner without it.
$(BUILD)/obj/tests/% $(BUILD)/obj/build/bundles/tests/%: private extra_flags := -Itests -O0
$(BUILD)/obj/tools/%: private extra_flags := -O1
$(BUILD)/double/%: private extra_flags := -Itests -O0 -DWEFT_DOUBLE
$(BUILD)/double/kernels/%: private extra_flags := -O2 -DWEFT_DOUBLE
$(foreach folder,base io text models/ngram tasks/score,$(BUILD)/obj/build/bundles/src/$(folder).%): \
  private extra_flags := $(sanitizers)

ifeq ($(BACKEND),cuda)
  include cuda/flags.mk
endif

# These stay out of the settings, so that MPI=1 compiles one file and links the tools again.
ifeq ($(MPI),1)
  MPI_CFLAGS ?= $(shell pkg-config --cflags mpi-c)
  MPI_LIBS ?= $(shell pkg-config --libs mpi-c)
  $(BUILD)/obj/src/dist/mpi.%: private extra_flags = -DWEFT_MPI -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX \
    $(MPI_CFLAGS:-I%=-isystem %)
  mpi_libraries = $(or $(MPI_LIBS),$(error there is no MPI; run 'make deps MPI=1', or set MPI_CFLAGS and MPI_LIBS))
endif

# ---- Rules

# Prints a short line for a step, or the whole command with V=1.
step = $(if $(V),,@echo '$(1) $(2)';) mkdir -p $(@D);
# Writes a command's output to the target, but leaves its time alone if that changes nothing.
update = @mkdir -p $(@D); $(1) | cmp -s - $@ || $(1) > $@

$(BUILD)/settings: FORCE | $(first_goals)
	$(call update,echo '$(compile) $(compile_cuda) $(link) $(libraries)')

$(BUILD)/mpi: FORCE | $(first_goals)
	$(call update,echo '$(mpi_libraries)')
$(BUILD)/obj/src/dist/mpi.cpp.o: $(BUILD)/mpi

$(BUNDLES:%=build/bundles/%.cpp): build/bundles/%.cpp: FORCE | $(filter clean,$(first_goals))
	$(call update,printf '#include "%s"\n' $(call files_in_bundles,$*))

$(BUILD)/obj/%.cpp.o: %.cpp $(BUILD)/settings
	$(call step,compile,$<) $(compile) $(extra_flags) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.cu.o: %.cu $(BUILD)/settings
	$(call step,compile,$<) $(compile_cuda) -MMD -MP -c $< -o $@

$(BUILD)/double/%.cpp.o: %.cpp $(BUILD)/settings
	$(call step,compile,$< with doubles) $(compile) $(extra_flags) -MMD -MP -c $< -o $@

# Nothing reads errno or the exception flags, and keeping them would stop loops from being vectorised.
compile_kernels = $(call step,compile,$< for $(1)) $(compile) $(flags_$(1)) $(extra_flags) -ffp-contract=fast \
  -fno-math-errno -fno-trapping-math -DWEFT_KERNELS=$(*F)_kernels -MMD -MP -c $< -o $@

$(table_objects) $(double_kernel_objects): %.o: src/backend/cpu/kernels/table.cpp $(BUILD)/settings
	$(call compile_kernels,$(*F))

$(packed_objects): %.o: src/backend/cpu/kernels/packed.cpp $(BUILD)/settings
	$(call compile_kernels,$(*F:packed_%=%))

$(classifier_objects): %.o: src/backend/cpu/kernels/classifier.cpp $(BUILD)/settings
	$(call compile_kernels,$(*F:classifier_%=%))

$(library): $(call objects_of,$(sources)) $(kernel_objects)
	$(call step,archive,$@) $(RM) $@; $(AR) qcs $@ $^

$(BUILD)/bin/%: $(BUILD)/obj/tools/%.cpp.o $(library)
	$(call step,link,$@) $(link) $^ $(libraries) $(mpi_libraries) -o $@

# It is never unloaded, since a thread that ends calls into it to free its memory.
$(shared_library): $(call objects_of,$(wildcard src/api/libweft/*.cpp)) $(library) src/api/libweft/exports.map
	$(call step,link,$@) $(link) -shared -Wl,-z,nodelete,-soname,$(soname),--version-script,$(filter %.map,$^) \
	  $(if $(SANITIZE),,-Xlinker --no-undefined) $(filter-out %.map,$^) $(filter-out -lopenblas,$(libraries)) -o $@

# The tests of the public header run the real shared library.
$(tests): $(call objects_of,$(test_sources)) $(library) $(shared_library)
$(double_tests): $(call objects_of,$(double_sources),double) $(double_kernel_objects) $(library)
$(tests) $(double_tests):
	$(call step,link,$@) $(link) $^ -Wl,-rpath,'$$ORIGIN' -lgmock -lgtest_main -lgtest $(libraries) \
	  $(mpi_libraries) -o $@

$(BUILD)/weft-fuzz: $(call objects_of,$(call find_sources,tests/fuzz)) $(library)
	$(call step,link,$@) $(link) -fsanitize=fuzzer $^ $(libraries) -o $@

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)

# ---- Everything else

define help
Targets
  make             build the tools into $(BUILD)/bin, and libweft
  make deps        install the missing Debian or Ubuntu packages; goes with any target, as in `make deps demo`
  make demo        train on real English and show the results
  make demo-translate    the same for a model from German and French to English
  make demo-speech       the same for rescoring a speech recogniser's lattices
  make test        run the tests
  make python      build the Python package into $(BUILD)/python; `make test-python` tests it
  make kills       kill the trainers 100 times, and see that each finishes; WEFT_SEED=2 picks other moments
  make lint        check format, layers, scripts and manual pages, and run clang-tidy
  make fuzz        run libFuzzer, with ASan and UBSan, on each parser
  make bench       time weft beside its peers, and renew the tables of docs/performance.md
  make accept      run the checks that need public data or a peer
  make install     copy the tools, libweft, manuals and completion under PREFIX; `make uninstall` removes them
  make dist        pack the source as build/weft-$(version).tar.gz
  make deb         make a Debian package in build/; MAINTAINER='Name <address>' names you in it
  make test-arm    run the tests of the portable kernels for 64-bit Arm, under qemu
  make release-check     install from a clone and from the package, try both, and run test-arm
  make clean       remove build/

Settings
  BACKEND=cuda     build for the GPUs in CUDA_ARCH [$(CUDA_ARCH)]
  MPI=1            let mpirun spread the trainers; MPI_CFLAGS and MPI_LIBS name an MPI other than the system's
  PREFIX=dir       where to install [$(PREFIX)]
  LIBDIR=dir       where to install libweft, from PREFIX on unless it begins with / [$(LIBDIR)]
  DESTDIR=dir      install under this folder as if it were /
  CORPUS=file      demo, demo-speech, bench, accept: this text in place of the English corpus
  PARALLEL=file    demo-translate: this corpus, with two sources and a target between tabs on each line
  UTTERANCES=n     demo-speech: how many to tune on, and to test on [$(UTTERANCES)]
  DATA=dir         bench, accept: the public data that bench/README.md lists
  ONLY=name        test, fuzz, bench, accept: only what has this name; * matches anything
  FUZZ_SECONDS=n   fuzz: the CPU time for each parser [$(FUZZ_SECONDS)]
  FUZZ_CXX=program fuzz: a clang that has libFuzzer [$(FUZZ_CXX)]
  PYTHON=program   python, bench, accept, lint: use this Python as it is, and make no build/venv
  SANITIZE=1       build with AddressSanitizer and UndefinedBehaviorSanitizer
  SANITIZE=readers the same for only the folders that read most files, which builds far sooner
  WERROR=1         make warnings errors
  V=1              print whole commands
endef

packages := g++ libopenblas-dev libcli11-dev libfmt-dev zlib1g-dev libgtest-dev libgmock-dev locales \
  nlohmann-json3-dev libsentencepiece-dev libicu-dev libarchive-dev libmagic-dev libsimdjson-dev libzstd-dev \
  libdeflate-dev $(if $(filter 1,$(MPI)),libopenmpi-dev openmpi-bin pkg-config) \
  $(if $(filter demo-speech,$(MAKECMDGOALS)),flite pocketsphinx pocketsphinx-en-us) \
  $(if $(filter python test-python,$(MAKECMDGOALS)),python3-dev python3-venv) \
  $(if $(filter fuzz,$(MAKECMDGOALS)),clang libclang-rt-dev) \
  $(if $(filter deb release-check,$(MAKECMDGOALS)),dpkg-dev) \
  $(if $(filter release-check,$(MAKECMDGOALS)),git pkg-config) \
  $(if $(filter test-arm release-check,$(MAKECMDGOALS)),g++-aarch64-linux-gnu qemu-user)
english := build/data/english.txt
corpus := $(or $(CORPUS),$(english))
corpus_to_make := $(if $(CORPUS),,$(english))
measure = @bench/python.sh bench/requirements.txt bench/$@.py --backend $(BACKEND) --bin '$(BUILD)/bin' \
  --corpus '$(corpus)' $(if $(DATA),--data '$(DATA)') $(if $(ONLY),--only '$(ONLY)')

.PHONY: FORCE help deps demo demo-translate demo-speech test kills fuzz lint units bench accept cpu-tools clean

help:
	@:$(info $(help))

deps:
	@data/deps.sh $(packages)

$(english): data/english.sh data/packages.sh data/paragraphs.pl | $(first_goals)
	$(call step,prepare,$@) data/english.sh $@

demo: $(addprefix $(BUILD)/bin/weft-,vocab skipgram vectors cslm score rerank eval) $(corpus_to_make)
	@data/demo.sh '$(BUILD)/bin' '$(corpus)' build/demo

build/data/parallel.tsv: data/parallel.sh data/packages.sh data/catalogues.pl | $(first_goals)
	$(call step,prepare,$@) data/parallel.sh $@

demo-translate: $(addprefix $(BUILD)/bin/weft-,nmt translate eval) $(if $(PARALLEL),,build/data/parallel.tsv)
	@data/demo-translate.sh '$(BUILD)/bin' '$(or $(PARALLEL),build/data/parallel.tsv)' build/demo-translate

demo-speech: $(addprefix $(BUILD)/bin/weft-,ngram cslm lattice eval) $(corpus_to_make)
	@data/demo-speech.sh '$(BUILD)/bin' '$(corpus)' build/demo-speech '$(UTTERANCES)'

test: $(tests) $(double_tests) $(tools)
	@$(foreach each,$(tests) $(double_tests),seq 0 1 | xargs -P 2 -I HALF env GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=HALF \
	  $(each) --gtest_brief=1 $(if $(ONLY),--gtest_filter='$(ONLY)') &&) true

kills: $(tests) $(tools)
	@WEFT_KILLS=$${WEFT_KILLS:-100} $(tests) --gtest_brief=1 --gtest_filter='Kills.*'

fuzz: cpu-tools
	@$(FUZZ_CXX) --version >/dev/null || { echo "there is no clang; run 'make deps fuzz', or set FUZZ_CXX"; exit 1; }
	@$(MAKE) BACKEND=cpu MPI= BUILD=build/fuzz SANITIZE=fuzz CXX='$(FUZZ_CXX)' build/fuzz/weft-fuzz
	@tests/fuzz/run.sh build/fuzz build/cpu/bin '$(FUZZ_SECONDS)' '$(ONLY)'

lint:
	@.ci/run lint

# What the compiler is given, for clang-tidy.
units: $(call units_of,$(call find_sources,src tools tests examples))
	@echo $^

bench: $(tools) $(corpus_to_make)
	$(measure)

# The GPU build is held to the CPU build's results.
accept: $(tools) $(corpus_to_make) $(if $(filter cuda,$(BACKEND)),cpu-tools)
	$(measure)

cpu-tools: | $(first_goals)
	@$(MAKE) --silent BACKEND=cpu BUILD=build/cpu SANITIZE=

clean:
	$(RM) -r build

include packaging/release.mk python/python.mk
