if HAVE_CMOCKA
unit_tests = tests/unit/test_audit \
	tests/unit/test_checksum \
	tests/unit/test_duplicates \
	tests/unit/test_engine \
	tests/unit/test_glob \
	tests/unit/test_hub_reply \
	tests/unit/test_journal \
	tests/unit/test_layout \
	tests/unit/test_md5_lanes \
	tests/unit/test_partition \
	tests/unit/test_plan \
	tests/unit/test_retry \
	tests/unit/test_s3_reply \
	tests/unit/test_settings \
	tests/unit/test_stored_plans
check_PROGRAMS += $(unit_tests)
tests_unit_test_retry_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=clock_monotonic,--wrap=clock_sleep
LDADD = libhelper.a $(HELPER_LIBS) $(CMOCKA_LIBS)
$(unit_tests) $(unit_tests:=.o): private AM_CFLAGS += $(helper_includes) $(SANITIZE)
endif
