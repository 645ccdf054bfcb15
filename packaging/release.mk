# The targets that install, pack and check a release. The Makefile includes this.

# Debian's own tools take these two from the environment.
MAINTAINER ?= $(or $(DEBFULLNAME),weft maintainers)$(if $(DEBEMAIL), <$(DEBEMAIL)>)
version = $(shell sed -n 's/^constexpr .* version = "\(.*\)";/\1/p' tools/common/version.h)
deb_folder := build
release_settings = BACKEND=$(BACKEND) BUILD='$(BUILD)' VERSION=$(version) SONAME=$(soname)

# So that a commit gives the same tarball and package at any time.
commit_time = $(if $(wildcard .git),SOURCE_DATE_EPOCH=$(or $(SOURCE_DATE_EPOCH),$(shell git log -1 --format=%ct)))

.PHONY: install uninstall dist deb release-check test-arm

install: all
install uninstall:
	@$(release_settings) DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' LIBDIR='$(LIBDIR)' packaging/install.sh $@

dist: | $(first_goals)
	@$(commit_time) packaging/dist.sh build/weft-$(version).tar.gz

deb: all
	@$(release_settings) $(commit_time) MAINTAINER="$(MAINTAINER)" packaging/deb.sh '$(deb_folder)'

release-check: | $(first_goals)
	@packaging/release-check.sh

# Of the system's libraries, only headers and GoogleTest's source serve for Arm too. So fmt is compiled in, and
# the other libraries are absent. The linker drops most of what needs them, and no test of a kernel calls the rest.
test-arm: | $(first_goals)
	@$(MAKE) BACKEND=cpu BUILD=build/arm64 MACHINE=aarch64 CXX=aarch64-linux-gnu-g++ SANITIZE= \
	  CPPFLAGS='-DFMT_HEADER_ONLY -ffunction-sections -fdata-sections -Wno-psabi' \
	  BUNDLES='$(filter-out src/models/word2vec tests/backend tests/backend/cpu,$(BUNDLES))' build/arm64/weft-kernel-tests
	qemu-aarch64 -L /usr/aarch64-linux-gnu build/arm64/weft-kernel-tests --gtest_brief=1

GOOGLETEST ?= /usr/src/googletest
kernel_test_sources := src/backend/random.cpp src/models/word2vec/model.cpp \
  $(foreach folder,base io text analog backend/cpu nn,$(wildcard src/$(folder)/*.cpp)) \
  $(filter-out %/host_matmul_test.cpp,$(foreach folder,backend analog nn support,$(wildcard tests/$(folder)/*.cpp))) \
  tests/backend/cpu/backend.cpp tests/backend/cpu/matmul_test.cpp

$(BUILD)/googletest.o: $(BUILD)/settings
	$(call step,compile,GoogleTest) printf '#include "src/%s.cc"\n' gtest-all gmock-all gtest_main | \
	  $(CXX) -std=c++20 -I$(GOOGLETEST)/googletest -I$(GOOGLETEST)/googlemock -x c++ -c - -o $@

$(BUILD)/weft-kernel-tests: $(call objects_of,$(kernel_test_sources)) $(kernel_objects) $(BUILD)/googletest.o
	$(call step,link,$@) $(link) -static -Wl,--gc-sections,--unresolved-symbols=ignore-all $^ -o $@
