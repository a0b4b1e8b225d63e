# The test programs. `cargo test` makes and runs them.
.PHONY: c-tests test-arm test-i686 test-asan test-tsan soak

$(BUILD)/tests/misuse.inc: include/perfev.h tests/c/misuse.awk
	@mkdir -p $(@D)
	awk -f tests/c/misuse.awk $< >$@

$(BUILD)/tests/%.o: tests/c/%.c $(wildcard tests/c/*.h) include/perfev.h $(BUILD)/tests/misuse.inc
	$(CC) -std=gnu11 $(WARNINGS) $(CFLAGS) -fno-omit-frame-pointer -Iinclude -I$(@D) -c -o $@ $<

$(BUILD)/tests/c-tests: $(patsubst tests/c/%.c,$(BUILD)/tests/%.o,$(wildcard tests/c/*.c)) | $(LIBRARY)
	$(CC) $(CFLAGS) -o $@ $^ $(USE_LIBRARY) -pthread -ldl $(LDFLAGS)

c-tests: $(BUILD)/tests/c-tests $(LIBRARY)

test-arm:
	+tools/test-arm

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
