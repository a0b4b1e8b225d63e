.PHONY: bench bench-report

$(BUILD)/benches/bench: $(wildcard benches/*.[ch]) $(STAGED)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(WARNINGS) -O2 -g -fno-omit-frame-pointer -falign-functions=64 -o $@ $(filter %.c,$^) $(USE_LIBRARY) -pthread

# BENCH picks from: count open resolve drain.
bench: $(BUILD)/benches/bench
	$< $(BENCH)

bench-report: all
	benches/report/run
