# `replay` runs the kept inputs in `make check`. `fuzzer` is built on demand, by tests/fuzz/run.
fuzz_sources = tests/fuzz/fuzz.c tests/fuzz/fuzz.h tests/fuzz/audit.c tests/fuzz/batch.c \
	tests/fuzz/configs.c tests/fuzz/dialogue.c tests/fuzz/file_list.c tests/fuzz/ftp.c \
	tests/fuzz/frame.c tests/fuzz/journal.c tests/fuzz/engine.c tests/fuzz/patterns.c \
	tests/fuzz/plans.c tests/fuzz/plans.h tests/fuzz/record.c tests/fuzz/reply.c \
	tests/fuzz/request.c tests/fuzz/script.c tests/fuzz/sheet.c tests/unit/same_plan.h \
	tests/fuzz/rerun.c tests/fuzz/spool.c \
	tests/fuzz/mounts.c helper/mount/saved_listing.c helper/mount/tree.c
fuzz_wraps = -Wl,--wrap=SSL_accept,--wrap=SSL_read_ex,--wrap=SSL_write_ex,--wrap=registry_open \
	-Wl,--wrap=http_send

check_PROGRAMS = tests/fuzz/replay
TESTS = $(check_PROGRAMS)
tests_fuzz_replay_SOURCES = $(fuzz_sources) tests/fuzz/replay.c
tests_fuzz_replay_CFLAGS = $(helper_flags)
tests_fuzz_replay_LDFLAGS = $(AM_LDFLAGS) $(fuzz_wraps)
tests_fuzz_replay_LDADD = $(sstage_LDADD)

EXTRA_PROGRAMS += tests/fuzz/fuzzer
tests_fuzz_fuzzer_SOURCES = $(fuzz_sources) tests/fuzz/libfuzzer.c
tests_fuzz_fuzzer_CFLAGS = $(helper_flags)
tests_fuzz_fuzzer_LDFLAGS = $(AM_LDFLAGS) $(fuzz_wraps) -fsanitize=fuzzer
tests_fuzz_fuzzer_LDADD = $(sstage_LDADD)
