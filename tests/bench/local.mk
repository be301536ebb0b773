# Built on demand, by tests/bench/run.
EXTRA_PROGRAMS += tests/bench/coordinator tests/bench/reader tests/bench/stand-in \
	tests/bench/slow-fs tests/bench/sstage-metered
tests_bench_reader_CFLAGS = $(helper_flags)
tests_bench_reader_LDADD = $(sstage_LDADD)
tests_bench_stand_in_SOURCES = tests/bench/stand_in.c tests/bench/stand_in_bucket.c \
	tests/bench/stand_in_bucket.h
tests_bench_stand_in_CFLAGS = $(helper_flags)
tests_bench_stand_in_LDADD = $(sstage_LDADD)
tests_bench_slow_fs_SOURCES = tests/bench/slow_fs.c
tests_bench_slow_fs_LDADD = -lfuse3
tests_bench_coordinator_CFLAGS = $(helper_flags)
tests_bench_coordinator_LDADD = $(sstage_LDADD)
tests_bench_sstage_metered_SOURCES = $(sstage_SOURCES) tests/bench/metered.c
tests_bench_sstage_metered_CFLAGS = $(helper_flags)
tests_bench_sstage_metered_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=SSL_write_ex,--wrap=tls_channel_make_bulk
tests_bench_sstage_metered_LDADD = $(sstage_LDADD)
