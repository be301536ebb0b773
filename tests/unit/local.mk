if HAVE_CMOCKA
check_PROGRAMS = tests/unit/test_audit \
	tests/unit/test_claims \
	tests/unit/test_deal \
	tests/unit/test_glob \
	tests/unit/test_journal \
	tests/unit/test_plan \
	tests/unit/test_s3_reply \
	tests/unit/test_settings \
	tests/unit/test_stored_plans
TESTS = $(check_PROGRAMS)
LDADD = libhelper.a $(HELPER_LIBS) $(CMOCKA_LIBS)
$(check_PROGRAMS) $(check_PROGRAMS:=.o): private AM_CFLAGS += $(helper_includes) $(SANITIZE)
endif
