# The test programs. `cargo test` makes and runs them.
.PHONY: c-tests test-arm test-i686 test-asan test-tsan test-sysroot test-device soak

$(BUILD)/tests/misuse.inc: include/perfev.h tests/c/misuse.awk
	@mkdir -p $(@D)
	awk -f tests/c/misuse.awk $< >$@

$(BUILD)/tests/%.o: tests/c/%.c $(wildcard tests/c/*.h) include/perfev.h $(BUILD)/tests/misuse.inc
	$(CC) -std=gnu11 $(WARNINGS) $(CFLAGS) -fno-omit-frame-pointer -fasynchronous-unwind-tables -Iinclude -I$(@D) -c -o $@ $<

$(BUILD)/tests/c-tests: $(patsubst tests/c/%.c,$(BUILD)/tests/%.o,$(wildcard tests/c/*.c)) | $(LIBRARY)
	$(CC) $(CFLAGS) -o $@ $^ $(USE_LIBRARY) -pthread -ldl $(LDFLAGS)

c-tests: $(BUILD)/tests/c-tests $(LIBRARY)

test-arm:
	+tools/test-arm

# TESTS picks tests by words in their names.
test-sysroot: all c-tests
	SYSROOT='$(SYSROOT)' tools/test-elsewhere sysroot $(BUILD) $(TESTS)

test-device: all c-tests
	tools/test-elsewhere '$(or $(DEVICE),$(if $(findstring ohos,$(TARGET)),hdc,adb))' $(BUILD) $(TESTS)

test-i686:
	+tools/test-variant i686

test-asan test-tsan:
	+tools/test-variant $(@:test-%=%)

$(BUILD)/tests/soak: tests/soak.c $(STAGED)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(WARNINGS) $(CFLAGS) -o $@ $< $(USE_LIBRARY) -pthread

SOAK_SECONDS ?= 600
soak: $(BUILD)/tests/soak
	$< $(SOAK_SECONDS)

# The adapter, with stand-ins for the rest of hiperf. It takes the archive, so that the linker can wrap its calls.
HIPERF_HEADERS := $(patsubst %,$(BUILD)/tests/hiperf/%.h,debug_logger perf_event_record register tracked_command utilities virtual_runtime)
HIPERF_SOURCES := adapters/hiperf/perf_events.cpp $(wildcard adapters/hiperf/*.h tests/cpp/*.hpp) $(HIPERF_HEADERS) include/perfev.hpp
HIPERF_CXX = $(CXX) -std=c++17 $(WARNINGS) -fno-exceptions -pthread -Iinclude -I$(BUILD)/tests/hiperf -Itests/cpp -Iadapters/hiperf
.PHONY: hiperf-tests hiperf-versions

$(HIPERF_HEADERS):
	@mkdir -p $(@D) && echo '#include <hiperf_stand_ins.hpp>' >$@

$(BUILD)/tests/hiperf-tests: tests/cpp/hiperf.cpp $(HIPERF_SOURCES) $(BUILD)/lib/libperfev.a
	$(HIPERF_CXX) -o $@ $(filter %.cpp %.a,$^) $(SYSTEM_LIBS) $(LDFLAGS)

$(BUILD)/tests/hiperf-master-tests: tests/cpp/hiperf_master.cpp $(HIPERF_SOURCES) $(BUILD)/lib/libperfev.a
	$(HIPERF_CXX) -DPERFEV_HIPERF_VERSION=PERFEV_HIPERF_MASTER -o $@ $(filter %.cpp %.a,$^) $(SYSTEM_LIBS) $(LDFLAGS) \
	    -Wl,--wrap=perfev_subscribe,--wrap=perfev_events_add_attr

$(BUILD)/tests/workload: tests/workload.c
	@mkdir -p $(@D)
	$(CC) -O1 -fno-omit-frame-pointer -o $@ $< $(LDFLAGS)

hiperf-tests: $(BUILD)/tests/hiperf-tests $(BUILD)/tests/hiperf-master-tests $(BUILD)/tests/workload

hiperf-versions: $(HIPERF_SOURCES)
	for version in 401 500 501; do $(HIPERF_CXX) -DPERFEV_HIPERF_VERSION=$$version -fsyntax-only $< || exit; done
