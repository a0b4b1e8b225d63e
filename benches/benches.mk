.PHONY: bench bench-arm bench-peers bench-report
BENCH_FLAGS := -std=gnu11 $(WARNINGS) -O2 -g -fno-omit-frame-pointer -falign-functions=64
PEERS = $(foreach peer,libperf papi,$(shell pkg-config --exists $(peer) && echo $(BUILD)/benches/$(peer)-peer.so))

$(BUILD)/benches/bench: $(wildcard benches/*.[ch]) $(STAGED)
	@mkdir -p $(@D)
	$(CC) $(BENCH_FLAGS) -o $@ $(filter %.c,$^) $(USE_LIBRARY) -Wl,-z,now,-rpath,'$$ORIGIN' -rdynamic -pthread -ldl

$(BUILD)/benches/%-peer.so: benches/peers/%.c benches/bench.h
	@mkdir -p $(@D)
	$(CC) $(BENCH_FLAGS) -shared -fPIC -o $@ $< $$(pkg-config --cflags --libs $*) -Wl,-rpath,$$(pkg-config --variable=libdir $*)

$(BUILD)/benches/faults: benches/programs/faults.c
	@mkdir -p $(@D)
	$(CC) $(BENCH_FLAGS) -o $@ $<

# If the crates cannot be fetched, the benchmark says that it goes without them.
bench-peers: $(PEERS)
	@mkdir -p $(BUILD)/benches
	$(if $(CI),,-)$(CARGO) build --quiet --release --manifest-path benches/peers/crates/Cargo.toml --target-dir '$(CARGO_TARGET_DIR)/peers' && \
	    cp '$(CARGO_TARGET_DIR)/peers/release/libcrates_peer.so' $(BUILD)/benches/crates-peer.so

# BENCH picks from: resolve vendor count instructions open scale drain order stream signal commands reports.
RUNS ?= 5
bench: all bench-peers $(BUILD)/benches/bench $(BUILD)/benches/faults
	PATH='$(abspath $(BUILD))/bin:$(abspath $(BUILD))/benches:$(abspath benches/programs)':$$PATH benches/run $(RUNS) $(BUILD)/benches/bench $(BENCH)

bench-arm:
	+benches/run-arm

bench-report:
	$(MAKE) bench BENCH=reports
