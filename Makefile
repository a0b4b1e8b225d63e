# docs/building.md lists the goals and their variables.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
# A Rust target; empty for this machine. CC must build for the same one.
TARGET ?=
PROFILE ?= release
CARGO ?= cargo
CARGO_FLAGS ?=
CARGO_TARGET_DIR ?= target
# SMALL=1 leaves the optional features out.
FEATURE_FLAGS := $(if $(filter-out 0,$(SMALL)),--no-default-features)
# A folder of vendors' tables to build into the library.
ifdef EVENT_TABLES
export PERFEV_EMBED_TABLES := $(abspath $(EVENT_TABLES))
endif
OBJCOPY ?= $(if $(TARGET),llvm-objcopy,objcopy)
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
# It is laid out like an installation, so pkg-config and CMake can use it as it is.
BUILD ?= build$(if $(TARGET),/$(TARGET))

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SONAME ?= libperfev.so$(if $(findstring android,$(TARGET)),,.1)
# Not -lgcc_s, which rustc also lists: the compiler adds its own unwinder, and that one breaks `cc -static`.
SYSTEM_LIBS := $(if $(findstring android,$(TARGET)),-lunwind -lm -ldl,$(if $(findstring ohos,$(TARGET))$(findstring musl,$(TARGET)),-lunwind,-lpthread -lm -ldl))
RUST_ARCHIVE := $(CARGO_TARGET_DIR)/$(if $(TARGET),$(TARGET)/)$(PROFILE:dev=debug)/libperfev.a
EXPORTS := $(shell sed -n 's/^ *\(perfev_[a-z_]*\);/\1/p' pkgconfig/perfev.map)
WARNINGS := -Wall -Wextra $(if $(CI),-Werror)
ALIGNMENT := -Wl,-z,max-page-size=16384
LIBRARY := $(BUILD)/lib/$(SONAME)
HEADERS := $(BUILD)/include/perfev.h $(BUILD)/include/perfev.hpp
STAGED := $(LIBRARY) $(HEADERS) $(BUILD)/lib/pkgconfig/perfev.pc
PKG_CONFIG_HERE = PKG_CONFIG_PATH='$(abspath $(BUILD))/lib/pkgconfig' pkg-config
USE_LIBRARY := -Iinclude -L$(BUILD)/lib -lperfev -Wl,-rpath,'$$ORIGIN/../lib' $(ALIGNMENT)

.PHONY: all libs demo test header man install uninstall clean ask-cargo
.DELETE_ON_ERROR:

all: libs $(BUILD)/bin/perfev
libs: $(STAGED) $(BUILD)/lib/libperfev.a

# Without cargo, as under `sudo make install`, what is already built will do.
$(RUST_ARCHIVE): ask-cargo
	@if command -v $(CARGO) >/dev/null || [ ! -e $@ ]; then $(CARGO) rustc --package perfev --lib \
	    --crate-type staticlib --locked $(FEATURE_FLAGS) \
	    --profile $(PROFILE) --target-dir '$(CARGO_TARGET_DIR)' $(if $(TARGET),--target $(TARGET)) $(CARGO_FLAGS); fi

# rustc gives a shared library a version script of its own, and linkers take only one. So this is linked here.
$(LIBRARY): $(RUST_ARCHIVE) pkgconfig/perfev.map
	@mkdir -p $(@D)
	@$(CC) -shared -o $@ $(EXPORTS:%=-Wl,-u,%) $< $(SYSTEM_LIBS) $(ALIGNMENT) $(LDFLAGS) \
	    -Wl,-soname,$(SONAME),--version-script=pkgconfig/perfev.map,--gc-sections,--as-needed,--build-id \
	    -Wl,-z,nodelete,-z,relro,-z,now,-z,noexecstack $(if $(filter release,$(PROFILE)),-Wl$(COMMA)--strip-debug)
	@[ $(SONAME) = libperfev.so ] || ln -sf $(SONAME) $(@D)/libperfev.so
COMMA := ,

# One object with only our own symbols global, so that it links beside another Rust static library.
$(BUILD)/lib/libperfev.a: $(RUST_ARCHIVE) pkgconfig/perfev.map
	@mkdir -p $(@D)
	@$(CC) -r -nostdlib -o $(BUILD)/perfev.o $(EXPORTS:%=-Wl,-u,%) $<
	@$(OBJCOPY) --strip-debug -R .group -R .llvmbc -R .llvmcmd $(EXPORTS:%=-G %) $(BUILD)/perfev.o
	@rm -f $@ && $(AR) rcs $@ $(BUILD)/perfev.o

$(BUILD)/include/%: include/%
	@mkdir -p $(@D) && cp $< $@

# $(call describe,FOLDER,PATH FROM IT TO THE PREFIX) writes the files for pkg-config and CMake.
define describe
	@mkdir -p '$1/pkgconfig' '$1/cmake/perfev'
	@for file in pkgconfig/perfev.pc pkgconfig/perfev-static.pc cmake/perfev/perfevConfig.cmake cmake/perfev/perfevConfigVersion.cmake; do \
	    sed -e 's|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|; s|@SYSTEM_LIBS@|$(SYSTEM_LIBS)|' \
	        -e 's|@LIBDIR_TO_PREFIX@|$2|' "pkgconfig/$${file##*/}.in" >'$1'/$$file; done
endef

$(BUILD)/lib/pkgconfig/perfev.pc: $(wildcard pkgconfig/*.in) Cargo.toml
	$(call describe,$(BUILD)/lib,..)

# The command is static in libperfev, so that it runs wherever it is put, and starts sooner.
$(BUILD)/bin/perfev: $(wildcard cli/*.[ch]) include/perfev.h $(BUILD)/lib/libperfev.a
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(WARNINGS) $(CFLAGS) -Iinclude -o $@ $(filter %.c %.a,$^) $(SYSTEM_LIBS) -Wl,--gc-sections,--as-needed $(ALIGNMENT) $(LDFLAGS)

# Examples are built as a user's program is.
$(BUILD)/examples/%: examples-c/%.c $(STAGED)
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) $(CFLAGS) -o $@ $< $$($(PKG_CONFIG_HERE) --cflags --libs perfev) -Wl,-rpath,'$$ORIGIN/../lib' $(LDLIBS)

demo: all $(BUILD)/examples/profile-command
	@seq 1 1000000 >$(BUILD)/demo-input
	$(BUILD)/examples/profile-command gzip -9 -f $(BUILD)/demo-input
	$(BUILD)/bin/perfev record -N --unwind -o $(BUILD)/demo.data -- $(CXX) -std=c++17 -O2 -Iinclude -S -o /dev/null examples-c/benchmark.cpp
	$(BUILD)/bin/perfev report -i $(BUILD)/demo.data --flame $(BUILD)/demo.svg
	@echo 'Open $(BUILD)/demo.svg in a browser: it is a flame graph of the C++ compiler.'

test: all
	$(CARGO) test --locked

man: $(BUILD)/bin/perfev
	tools/man-page $< >docs/perfev.1

header:
	PERFEV_WRITE_HEADER=1 $(CARGO) test --package perfev --test header the_header_is_the_generated_one

# LIBDIR may also be given relative to PREFIX, as in LIBDIR=lib64.
FULL_LIBDIR = $(if $(filter /%,$(firstword $(LIBDIR)))$(findstring $(PREFIX)/,$(LIBDIR)),$(LIBDIR),$(PREFIX)/$(LIBDIR))
INSTALLED = $(SONAME) libperfev.so libperfev.a pkgconfig/perfev.pc pkgconfig/perfev-static.pc cmake/perfev/perfevConfig.cmake cmake/perfev/perfevConfigVersion.cmake
BASH_COMPLETION := share/bash-completion/completions/perfev
ZSH_COMPLETION := share/zsh/site-functions/_perfev

install: all
	mkdir -p '$(DESTDIR)$(FULL_LIBDIR)' '$(DESTDIR)$(PREFIX)/include' '$(DESTDIR)$(PREFIX)/bin' '$(DESTDIR)$(PREFIX)/share/man/man1'
	install -m 755 $(LIBRARY) '$(DESTDIR)$(FULL_LIBDIR)'
	[ $(SONAME) = libperfev.so ] || ln -sf $(SONAME) '$(DESTDIR)$(FULL_LIBDIR)/libperfev.so'
	install -m 644 $(BUILD)/lib/libperfev.a '$(DESTDIR)$(FULL_LIBDIR)'
	install -m 644 $(HEADERS) '$(DESTDIR)$(PREFIX)/include'
	install -m 755 $(BUILD)/bin/perfev '$(DESTDIR)$(PREFIX)/bin'
	install -m 644 docs/perfev.1 '$(DESTDIR)$(PREFIX)/share/man/man1'
	install -D -m 644 cli/completion/perfev.bash '$(DESTDIR)$(PREFIX)/$(BASH_COMPLETION)'
	install -D -m 644 cli/completion/perfev.zsh '$(DESTDIR)$(PREFIX)/$(ZSH_COMPLETION)'
	$(call describe,$(DESTDIR)$(FULL_LIBDIR),$(shell realpath -ms --relative-to='$(FULL_LIBDIR)' '$(PREFIX)'))

uninstall:
	rm -f $(foreach file,$(INSTALLED),'$(DESTDIR)$(FULL_LIBDIR)/$(file)')
	rm -f $(foreach file,include/perfev.h include/perfev.hpp bin/perfev share/man/man1/perfev.1 $(BASH_COMPLETION) $(ZSH_COMPLETION),'$(DESTDIR)$(PREFIX)/$(file)')
	[ ! -d '$(DESTDIR)$(FULL_LIBDIR)/cmake/perfev' ] || rmdir '$(DESTDIR)$(FULL_LIBDIR)/cmake/perfev'

clean:
	rm -rf build

include packaging/packaging.mk
include tests/tests.mk
include benches/benches.mk
